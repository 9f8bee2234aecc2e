//! Settings that would change safety or placement, and that ottla cannot honour.

/// The builder that a setting concerns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Client,
    Producer,
    Consumer,
}

pub(super) struct Refusal {
    names: &'static [&'static str],
    pub(super) roles: &'static [Role],
    /// The values, beside the empty one, that ask for nothing more than ottla does.
    harmless: &'static [&'static str],
    pub(super) remedy: &'static str,
}

impl Refusal {
    pub(super) fn is_harmless(&self, value: &str) -> bool {
        value.is_empty() || self.harmless.iter().any(|harmless| harmless.eq_ignore_ascii_case(value))
    }
}

const REFUSALS: &[Refusal] = &[
    Refusal {
        names: &["config.providers"],
        roles: &[Role::Client, Role::Producer, Role::Consumer],
        harmless: &[],
        remedy: "ottla does not expand ${...}; remove it, and give those values with Properties::set",
    },
    Refusal {
        names: &["bootstrap.controllers"],
        roles: &[Role::Client],
        harmless: &[],
        remedy: "ottla talks to brokers only; name them in bootstrap.servers",
    },
    Refusal {
        names: &["ssl.keystore.type", "ssl.truststore.type"],
        roles: &[Role::Client],
        harmless: &["PEM", "PKCS12", "JKS", "JCEKS"],
        remedy: "ottla reads certificates and keys from PEM and PKCS#12; export them to one of those",
    },
    Refusal {
        names: &["ssl.trustmanager.algorithm"],
        roles: &[Role::Client],
        harmless: &["PKIX", "SunPKIX", "SunX509", "X509", "X.509"],
        remedy: "ottla checks certificates by PKIX; remove it, or bring your own TLS in a Connector",
    },
    Refusal {
        names: &["ssl.ca.certificate.stores"],
        roles: &[Role::Client],
        harmless: &["Root"],
        remedy: "of Windows's stores ottla reads Root; export the authority, and name it in ssl.ca.location",
    },
    Refusal {
        names: &[
            "security.providers",
            "ssl.crl.location",
            "ssl.curves.list",
            "ssl.engine.factory.class",
            "ssl.engine.location",
            "ssl.provider",
            "ssl.providers",
            "ssl.sigalgs.list",
        ],
        roles: &[Role::Client],
        harmless: &[],
        remedy: "ottla's TLS has no such setting; remove it, or bring your own TLS in a Connector",
    },
    Refusal {
        names: &["interceptor.classes", "plugin.library.paths"],
        roles: &[Role::Producer, Role::Consumer],
        harmless: &[],
        remedy: "a plug-in can change records, and ottla cannot run it; do its work in your code, and remove it",
    },
    Refusal {
        names: &["topic.blacklist"],
        roles: &[Role::Producer, Role::Consumer],
        harmless: &[],
        remedy: "ottla hides no topics; narrow the subscription, and remove it",
    },
    Refusal {
        names: &["enable.gapless.guarantee"],
        roles: &[Role::Producer],
        harmless: &["false"],
        remedy: "ottla reports a failed record and goes on; remove it, and use a transaction for all or nothing",
    },
    Refusal {
        names: &["transaction.two.phase.commit.enable"],
        roles: &[Role::Producer],
        harmless: &["false"],
        remedy: "ottla has no two-phase commit; remove it",
    },
    Refusal {
        names: &["partitioner.rack.aware"],
        roles: &[Role::Producer],
        harmless: &["false"],
        remedy: "ottla spreads keyless records over all racks; remove it",
    },
    Refusal {
        names: &["queuing.strategy"],
        roles: &[Role::Producer],
        harmless: &["fifo"],
        remedy: "ottla always keeps records in order; remove it",
    },
    Refusal {
        names: &["offsets.storage", "offset.store.method"],
        roles: &[Role::Consumer],
        harmless: &["kafka", "broker"],
        remedy: "ottla keeps a group's offsets in Kafka; commit the present ones there, and remove it",
    },
    Refusal {
        names: &["group.protocol.type"],
        roles: &[Role::Consumer],
        harmless: &["consumer"],
        remedy: "ottla joins consumer groups only; remove it",
    },
];

pub(super) fn find(name: &str) -> Option<&'static Refusal> {
    REFUSALS.iter().find(|refusal| refusal.names.contains(&name))
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    REFUSALS.iter().flat_map(|refusal| refusal.names.iter().copied())
}
