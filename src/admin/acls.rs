//! Creating, listing and deleting ACLs.

use std::collections::BTreeSet;

use super::results::{check_expansion, no_result};
use super::routes::verdict;
use super::work::Work;
use super::{Acl, AclFilter, Admin, Results};
use crate::Result;
use crate::wire::messages::*;

impl Admin {
    /// Adds ACLs. Adding one that is already there changes nothing.
    ///
    /// If cancelled, they may be added all the same.
    pub async fn create_acls(&self, acls: impl IntoIterator<Item = Acl>) -> Results<Acl, ()> {
        let work = Work::new(self, acls.into_iter().map(|acl| (acl.clone(), acl.to_wire())));
        let request = |items: Vec<(Acl, AclBinding)>| CreateAclsRequest {
            creations: items.into_iter().map(|(_, binding)| binding).collect(),
        };
        let created = self.change(work, None, request, |acls, response| {
            let verdicts =
                response.results.iter().map(|answer| verdict(answer.error_code, &answer.error_message));
            Ok(acls.iter().cloned().zip(verdicts).collect())
        });
        let created = created.await.map(|_, result| result.map(drop));
        self.settle_acls(&created, true).await;
        created.context(|acl| format!("cannot create the ACL ({acl})"))
    }

    /// The ACLs that the filter chooses, in order.
    ///
    /// Cancelling it changes nothing.
    pub async fn list_acls(&self, filter: AclFilter) -> Result<Vec<Acl>> {
        let attempt = || async { acls_in(self.cluster.ask_any(&filter.0).await?) };
        let acls = self.cluster.retry(self.timeout, attempt).await;
        acls.map(Vec::from_iter).map_err(|error| error.context("cannot list ACLs"))
    }

    /// Deletes the ACLs that the filter chooses, and gives a result for each. If an answer is lost on
    /// the way, those that the first attempt deleted are not among them.
    ///
    /// If cancelled, they may be deleted all the same.
    pub async fn delete_acls(&self, filter: AclFilter) -> Result<Results<Acl, ()>> {
        let (pool, request) = (&self.cluster.change_pool, DeleteAclsRequest { filters: vec![filter.0] });
        let attempt = || async {
            let response = self.ask(pool, &self.cluster.controller().await?, &request).await?;
            let answer = response.filter_results.into_iter().next().ok_or_else(no_result)?;
            verdict(answer.error_code, &answer.error_message).map(|()| answer.matching_acls)
        };
        let matches = self.cluster.retry(self.timeout, attempt).await;
        let matches = matches.map_err(|error| error.context("cannot delete ACLs"))?;
        let deleted = Results(matches.into_iter().map(deletion_of).collect());
        self.settle_acls(&deleted, false).await;
        Ok(deleted.context(|acl| format!("cannot delete the ACL ({acl})")))
    }

    async fn settle_acls(&self, changed: &Results<Acl, ()>, should_exist: bool) {
        let acls: Vec<_> = changed.successes().map(|(acl, ())| acl).collect();
        let Some(first) = acls.first() else { return };
        // A cluster can have very many, so ask for no more than these have in common.
        let mut filter = AclFilter::all();
        if acls.iter().all(|acl| acl.principal == first.principal) {
            filter = filter.principal(&first.principal);
        }
        if acls.iter().all(|acl| acl.resource == first.resource) {
            filter = filter.resource(first.resource.clone());
        }
        self.settle(self.cluster.brokers(), &filter.0, |response| {
            acls_in(response)
                .ok()
                .is_none_or(|listed| acls.iter().all(|acl| listed.contains(acl) == should_exist))
        })
        .await;
    }
}

fn acls_in(response: DescribeAclsResponse) -> Result<BTreeSet<Acl>> {
    verdict(response.error_code, &response.error_message)?;
    let resources = response.resources.iter();
    check_expansion(
        resources.map(|resource| (resource.acls.len(), resource.resource_name.len() + size_of::<Acl>())),
    )?;
    let mut acls = BTreeSet::new();
    for GuardedResource { resource_type, resource_name, pattern_type, acls: entries } in response.resources {
        for AclEntry { principal, host, operation, permission_type } in entries {
            let resource_name = resource_name.clone();
            let binding = AclBinding {
                resource_type,
                resource_name,
                pattern_type,
                principal,
                host,
                operation,
                permission_type,
            };
            acls.insert(Acl::from_wire(binding));
        }
    }
    Ok(acls)
}

fn deletion_of(answer: DeletedAcl) -> (Acl, Result<()>) {
    let result = verdict(answer.error_code, &answer.error_message);
    let DeletedAcl {
        resource_type,
        resource_name,
        pattern_type,
        principal,
        host,
        operation,
        permission_type,
        ..
    } = answer;
    let binding = AclBinding {
        resource_type,
        resource_name,
        pattern_type,
        principal,
        host,
        operation,
        permission_type,
    };
    (Acl::from_wire(binding), result)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_for_each_of_many_entries_is_refused() {
        let (resource_name, acls) = ("t".repeat(32_000), vec![AclEntry::default(); 10_000]);
        let resources = vec![GuardedResource { resource_name, acls, ..Default::default() }];
        let error = acls_in(DescribeAclsResponse { resources, ..Default::default() }).unwrap_err();
        assert!(error.to_string().contains("the limit is 268435456"), "{error}");
    }
}
