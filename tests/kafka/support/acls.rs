//! What the ACL calls do on any cluster that keeps ACLs.

use ottla::admin::{Acl, AclFilter, AclOperation, AclPermission, AclResource, AclResourceKind};
use ottla::{Admin, ErrorKind};

use super::{TestResult, assert_fails, unique};

pub(crate) async fn check_acl_calls(admin: &Admin) -> TestResult {
    let user = format!("User:{}", unique("user"));
    let prefix = unique("topic");
    let topic = format!("{prefix}-orders");
    let by_prefix = Acl::allow(&user, AclOperation::Read, AclResource::topic(&prefix).prefixed());
    let by_name = Acl::deny(&user, AclOperation::Write, AclResource::topic(&topic)).host("127.0.0.2");
    let on_group = Acl::allow(&user, AclOperation::Read, AclResource::group(&topic));
    let on_cluster = Acl::allow(&user, AclOperation::DescribeConfigs, AclResource::cluster());
    let untyped = Acl::allow("ada", AclOperation::Read, AclResource::topic(&topic));
    let all = [by_prefix.clone(), by_name.clone(), on_group.clone(), on_cluster.clone()];
    let created = admin.create_acls(all.iter().cloned().chain([untyped])).await;
    assert!(all.iter().all(|acl| created.get(acl).is_some_and(Result::is_ok)), "{created:?}");
    assert_fails(created.all(), ErrorKind::InvalidInput, &["User:ada"]);
    admin.create_acls([by_name.clone()]).await.all()?;

    let theirs = || AclFilter::all().principal(&user);
    assert_eq!(admin.list_acls(theirs()).await?, all);
    assert_eq!(admin.list_acls(theirs().covering(AclResourceKind::Topic, &topic)).await?, all[..2]);
    assert_eq!(admin.list_acls(theirs().resource(AclResource::topic(&topic))).await?, all[1..2]);
    assert_eq!(admin.list_acls(theirs().resource(AclResource::topic(&prefix))).await?, []);
    assert_eq!(admin.list_acls(theirs().permission(AclPermission::Deny)).await?, [by_name]);
    assert_eq!(admin.list_acls(theirs().kind(AclResourceKind::Cluster)).await?, [on_cluster]);

    let delete =
        async |filter| TestResult::Ok(Vec::from_iter(admin.delete_acls(filter).await?.all()?.into_keys()));
    assert_eq!(delete(AclFilter::from(&by_prefix)).await?, [by_prefix]);
    assert_eq!(delete(theirs().operation(AclOperation::Read)).await?, [on_group]);
    assert_eq!(delete(theirs()).await?.len(), 2);
    assert_eq!(admin.list_acls(theirs()).await?, []);
    Ok(())
}
