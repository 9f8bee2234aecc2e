//! ACLs as the admin takes and returns them.

use std::fmt;

use crate::Result;
use crate::setting::{check_id, require};
use crate::wire::messages::{AclBinding, DescribeAclsRequest, acl_pattern};

/// Kafka's name for everything, as a resource's name or as a host.
const WILDCARD: &str = "*";

macro_rules! coded {
    ($($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $code:literal,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$doc])* $variant,)*
            /// One that ottla does not know, by its number in the protocol.
            #[non_exhaustive]
            Unknown(i8),
        }

        impl $name {
            fn code(self) -> i8 {
                match self {
                    $(Self::$variant => $code,)*
                    Self::Unknown(code) => code,
                }
            }

            fn of(code: i8) -> Self {
                match code {
                    $($code => Self::$variant,)*
                    _ => Self::Unknown(code),
                }
            }
        }
    )*};
}

coded! {
    /// What kind of thing an ACL guards.
    AclResourceKind {
        /// A topic.
        Topic = 2,
        /// A group.
        Group = 3,
        /// The cluster itself.
        Cluster = 4,
        /// A transactional id.
        TransactionalId = 5,
        /// A delegation token.
        DelegationToken = 6,
        /// A user, for whom tokens are made.
        User = 7,
    }

    /// What an ACL allows or denies.
    AclOperation {
        /// Every operation.
        All = 2,
        /// Consuming from a topic, or being in a group. Allowing it allows `Describe`.
        Read = 3,
        /// Producing. Allowing it allows `Describe`.
        Write = 4,
        /// Creating topics.
        Create = 5,
        /// Deleting topics, records or groups. Allowing it allows `Describe`.
        Delete = 6,
        /// Growing topics; on the cluster, elections, reassignments and ACLs. Allowing it allows `Describe`.
        Alter = 7,
        /// Seeing that it exists, and its metadata.
        Describe = 8,
        /// What brokers ask of each other.
        ClusterAction = 9,
        /// Reading configs.
        DescribeConfigs = 10,
        /// Changing configs. Allowing it allows `DescribeConfigs`.
        AlterConfigs = 11,
        /// Producing idempotently.
        IdempotentWrite = 12,
        /// Creating delegation tokens for a user.
        CreateTokens = 13,
        /// Seeing a user's delegation tokens.
        DescribeTokens = 14,
    }

    /// Whether an ACL allows or denies.
    AclPermission {
        /// It denies, whatever other ACLs allow.
        Deny = 2,
        /// It allows.
        Allow = 3,
    }
}

/// What an ACL guards. The name `*` stands for all of a kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
#[must_use]
pub struct AclResource {
    /// Its kind.
    pub kind: AclResourceKind,
    /// Its name, or the start of their names.
    pub name: String,
    /// Whether it stands for all whose names start with `name`.
    pub is_prefix: bool,
}

impl AclResource {
    /// The resource of this kind with this name.
    pub fn new(kind: AclResourceKind, name: impl Into<String>) -> Self {
        Self { kind, name: name.into(), is_prefix: false }
    }

    /// The topic with this name.
    pub fn topic(name: impl Into<String>) -> Self {
        Self::new(AclResourceKind::Topic, name)
    }

    /// The group with this id.
    pub fn group(id: impl Into<String>) -> Self {
        Self::new(AclResourceKind::Group, id)
    }

    /// The cluster itself.
    pub fn cluster() -> Self {
        Self::new(AclResourceKind::Cluster, "kafka-cluster")
    }

    /// Makes it stand for all whose names start with its name.
    pub fn prefixed(self) -> Self {
        Self { is_prefix: true, ..self }
    }

    fn pattern(&self) -> i8 {
        if self.is_prefix { acl_pattern::PREFIXED } else { acl_pattern::LITERAL }
    }
}

/// One rule of access.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
#[must_use]
pub struct Acl {
    /// What it guards.
    pub resource: AclResource,
    /// Whom it concerns, such as `User:ada`, or `User:*` for all.
    pub principal: String,
    /// The IP address that they connect from, or `*` for any.
    pub host: String,
    /// What they do.
    pub operation: AclOperation,
    /// Whether they may.
    pub permission: AclPermission,
}

impl Acl {
    /// Lets a principal such as `User:ada` do this, from any host.
    pub fn allow(principal: impl Into<String>, operation: AclOperation, resource: AclResource) -> Self {
        let (principal, host) = (principal.into(), WILDCARD.to_owned());
        Self { resource, principal, host, operation, permission: AclPermission::Allow }
    }

    /// Forbids a principal to do this, from any host.
    pub fn deny(principal: impl Into<String>, operation: AclOperation, resource: AclResource) -> Self {
        Self { permission: AclPermission::Deny, ..Self::allow(principal, operation, resource) }
    }

    /// Makes it hold only for connections from this IP address.
    pub fn host(self, address: impl Into<String>) -> Self {
        Self { host: address.into(), ..self }
    }

    pub(super) fn to_wire(&self) -> Result<AclBinding> {
        check_id("resource's name", &self.resource.name)?;
        check_id("host", &self.host)?;
        check_id("principal", &self.principal)?;
        let has_type =
            self.principal.split_once(':').is_some_and(|(kind, name)| !kind.is_empty() && !name.is_empty());
        require(has_type, || format!("the principal is {:?}; write it like \"User:ada\"", self.principal))?;
        Ok(AclBinding {
            resource_type: self.resource.kind.code(),
            resource_name: self.resource.name.clone(),
            pattern_type: self.resource.pattern(),
            principal: self.principal.clone(),
            host: self.host.clone(),
            operation: self.operation.code(),
            permission_type: self.permission.code(),
        })
    }

    pub(super) fn from_wire(binding: AclBinding) -> Self {
        Self {
            resource: AclResource {
                kind: AclResourceKind::of(binding.resource_type),
                name: binding.resource_name,
                is_prefix: binding.pattern_type == acl_pattern::PREFIXED,
            },
            principal: binding.principal,
            host: binding.host,
            operation: AclOperation::of(binding.operation),
            permission: AclPermission::of(binding.permission_type),
        }
    }
}

impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { resource: AclResource { kind, name, is_prefix }, principal, host, operation, permission } =
            self;
        let prefix = if *is_prefix { " prefix" } else { "" };
        write!(f, "{permission:?} {principal:?} from {host:?} to {operation:?} {kind:?}{prefix} {name:?}")
    }
}

/// Chooses ACLs. Each method narrows it. `AclFilter::from(&acl)` chooses that ACL alone.
#[derive(Clone, Debug)]
#[must_use]
pub struct AclFilter(pub(super) DescribeAclsRequest);

impl AclFilter {
    /// Every ACL.
    pub fn all() -> Self {
        Self(DescribeAclsRequest::default())
    }

    /// Those on resources of this kind.
    pub fn kind(mut self, kind: AclResourceKind) -> Self {
        self.0.resource_type = kind.code();
        self
    }

    /// Those on exactly this name, or exactly this prefix.
    pub fn resource(mut self, resource: AclResource) -> Self {
        (self.0.pattern_type, self.0.resource_name) = (resource.pattern(), Some(resource.name));
        self.kind(resource.kind)
    }

    /// Those that bear on the resource with this name: by that name, by a prefix of it, or by `*`.
    pub fn covering(mut self, kind: AclResourceKind, name: impl Into<String>) -> Self {
        (self.0.pattern_type, self.0.resource_name) = (acl_pattern::MATCH, Some(name.into()));
        self.kind(kind)
    }

    /// Those that name exactly this principal.
    pub fn principal(mut self, principal: impl Into<String>) -> Self {
        self.0.principal = Some(principal.into());
        self
    }

    /// Those that name exactly this host.
    pub fn host(mut self, host: impl Into<String>) -> Self {
        self.0.host = Some(host.into());
        self
    }

    /// Those that name exactly this operation.
    pub fn operation(mut self, operation: AclOperation) -> Self {
        self.0.operation = operation.code();
        self
    }

    /// Those that allow, or those that deny.
    pub fn permission(mut self, permission: AclPermission) -> Self {
        self.0.permission_type = permission.code();
        self
    }
}

impl From<&Acl> for AclFilter {
    fn from(acl: &Acl) -> Self {
        let filter = Self::all().resource(acl.resource.clone()).principal(&acl.principal).host(&acl.host);
        filter.operation(acl.operation).permission(acl.permission)
    }
}
