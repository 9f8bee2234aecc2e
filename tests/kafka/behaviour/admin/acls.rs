use ottla::admin::{Acl, AclFilter, AclOperation, AclResource};
use ottla::{ErrorCode, ErrorKind};

use crate::support::*;

#[tokio::test]
async fn acls_are_kept_if_there_is_an_authorizer_and_refused_if_not() -> TestResult {
    let kafka = Kafka::start().await?;
    let admin = kafka.client.admin();
    if !kafka.is_real() {
        return check_acl_calls(&admin).await;
    }
    let acl = Acl::allow("User:ada", AclOperation::Read, AclResource::topic(unique("topic")));
    for result in [
        admin.create_acls([acl.clone()]).await.all().map(drop),
        admin.list_acls(AclFilter::from(&acl)).await.map(drop),
        admin.delete_acls(AclFilter::from(&acl)).await.map(drop),
    ] {
        let error = assert_fails(result, ErrorKind::Broker, &["authorizer.class.name"]);
        assert_eq!(error.code(), Some(ErrorCode::SECURITY_DISABLED));
    }
    Ok(())
}
