//! `ottla groups remove-members`.

use clap::{ArgGroup, Args};
use ottla::Admin;
use serde_json::json;

use super::find;
use crate::admin::Failures;
use crate::admin::plan::Plan;
use crate::admin::text::count;
use crate::failure::{Failure, Result};
use crate::output::Column::Text;
use crate::output::Output;

const EXAMPLES: &str = "\
Examples:
  ottla groups remove-members billing --instance-id billing-2 --execute
  ottla groups remove-members billing --all                               shows the plan";

/// Remove members without waiting for their sessions to end. It shows the plan, and acts only with --execute
///
/// A member that is still running joins again.
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES, group = ArgGroup::new("members").required(true))]
pub(super) struct RemoveMembers {
    /// The group's id
    group: String,

    /// The static member with this instance id; repeat it for more
    #[arg(long, value_name = "ID", group = "members")]
    instance_id: Vec<String>,

    /// Every member, static or not
    #[arg(long, group = "members")]
    all: bool,

    #[command(flatten)]
    plan: Plan,
}

impl RemoveMembers {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output) -> Result {
        let (id, mut members, mut failures) =
            (&self.group, find(admin, &self.group).await?.members, Failures::default());
        members.retain(|member| {
            self.all || member.instance_id.as_ref().is_some_and(|it| self.instance_id.contains(it))
        });
        let is_missing =
            |wanted: &&String| members.iter().all(|member| member.instance_id.as_ref() != Some(wanted));
        if let Some(missing) = self.instance_id.iter().find(is_missing) {
            return Err(Failure::new(format_args!(
                "no member of {id:?} has the instance id {missing:?}; `ottla groups describe` shows them"
            )));
        }
        if self.plan.execute && self.all {
            let removed = failures.successes(admin.remove_all_group_members(id).await?);
            members.retain(|member| removed.contains_key(&member.id));
        } else if self.plan.execute {
            let removed = failures.successes(admin.remove_group_members(id, &self.instance_id).await);
            members.retain(|member| member.instance_id.as_ref().is_some_and(|it| removed.contains_key(it)));
        }
        let steps = members.iter().map(|it| {
            json!({"group": id, "member": it.id, "instance_id": it.instance_id, "client_id": it.client_id, "host": it.host})
        });
        let columns = [
            Text("MEMBER", "member"),
            Text("INSTANCE", "instance_id"),
            Text("CLIENT", "client_id"),
            Text("HOST", "host"),
        ];
        let done = format!("Removed {} from {id}.", count(members.len(), "member"));
        failures.record(self.plan.report(out, &columns, steps.collect(), done));
        failures.finish()
    }
}
