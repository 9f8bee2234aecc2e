//! `ottla quorum`.

use clap::{Args, Subcommand};
use ottla::admin::{QuorumDescription, QuorumNode};
use serde_json::{Value, json};

use super::plan::Plan;
use super::text::{cell, ids};
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::Column::{self, Text, Time};

const EXAMPLES: &str = "\
Examples:
  ottla quorum describe
  ottla quorum add-voter 4 --listener CONTROLLER://kafka-4:9093 --execute
  ottla quorum remove-voter 3 --execute
  ottla quorum unregister 3 --execute";

const COLUMNS: [Column; 7] = [
    Text("NODE", "node"),
    Text("ROLE", "role"),
    Text("END", "log_end_offset"),
    Text("LAG", "lag"),
    Time("CAUGHT-UP", "last_caught_up_timestamp"),
    Text("DIRECTORY", "directory_id"),
    Text("LISTENERS", "listeners"),
];

/// Describe the KRaft quorum, and add or remove its voters
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Quorum {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// Show the leader, and how far each voter and observer is behind it
    #[command(after_help = EXAMPLES, visible_alias = "list")]
    Describe,
    /// Give a running controller a vote. It shows the plan, and acts only with --execute
    #[command(after_help = EXAMPLES)]
    AddVoter {
        #[command(flatten)]
        node: Node,
        /// One of its listeners, such as CONTROLLER://host:9093; repeat it for more
        #[arg(long, required = true, value_name = "LISTENER")]
        listener: Vec<String>,
    },
    /// Take a controller's vote away. It shows the plan, and acts only with --execute
    #[command(after_help = EXAMPLES)]
    RemoveVoter(Node),
    /// Forget a controller that has stopped and has no vote. It shows the plan, and acts only with --execute
    #[command(after_help = EXAMPLES)]
    Unregister {
        /// The controller's id
        id: i32,
        #[command(flatten)]
        plan: Plan,
    },
}

#[derive(Debug, Args)]
struct Node {
    /// The controller's id
    id: i32,

    /// The id of its metadata directory, if the quorum knows several for it
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    directory_id: Option<String>,

    #[command(flatten)]
    plan: Plan,
}

impl Quorum {
    pub(crate) async fn run(self, context: &mut Context) -> Result {
        let (admin, out) = (context.connect().await?.admin(), &mut context.out);
        let quorum = admin.describe_quorum().await?;
        match self.action {
            Action::Describe => {
                let nodes = Vec::from_iter(
                    quorum.voters.iter().chain(&quorum.observers).map(|it| to_json(&quorum, it)),
                );
                let QuorumDescription { leader, epoch, high_watermark, .. } = quorum;
                if out.is_json() {
                    return out.json(&json!({"leader": leader, "epoch": epoch, "high_watermark": high_watermark, "nodes": nodes}));
                }
                out.line(format_args!(
                    "Leader {}, epoch {epoch}, high watermark {high_watermark}",
                    cell(leader)
                ))?;
                out.line("")?;
                out.list(&COLUMNS, &nodes)
            }
            Action::AddVoter { node, listener } => {
                let (member, directory) = node.find(&quorum.observers, "observers")?;
                if node.plan.execute {
                    admin.add_voter(node.id, directory, &listener).await?;
                }
                let mut step = to_json(&quorum, member);
                (step["role"], step["listeners"]) = ("voter".into(), listener.into());
                node.plan.report(out, &COLUMNS, vec![step], format_args!("Node {} is a voter now.", node.id))
            }
            Action::RemoveVoter(node) => {
                let (member, directory) = node.find(&quorum.voters, "voters")?;
                if node.plan.execute {
                    admin.remove_voter(node.id, directory).await?;
                }
                let mut step = to_json(&quorum, member);
                step["role"] = "observer".into();
                node.plan.report(out, &COLUMNS, vec![step], format_args!("Node {} has no vote now.", node.id))
            }
            Action::Unregister { id, plan } => {
                if quorum.voters.iter().any(|voter| voter.id == id) {
                    return Err(Failure::new(format_args!(
                        "node {id} is a voter; use `ottla quorum remove-voter` first"
                    )));
                }
                if plan.execute {
                    admin.unregister_controller(id).await?;
                }
                plan.report(
                    out,
                    &COLUMNS[..1],
                    vec![json!({"node": id})],
                    format_args!("Unregistered controller {id}."),
                )
            }
        }
    }
}

impl Node {
    /// The node among `members`, with its directory's id.
    fn find<'a>(&self, members: &'a [QuorumNode], role: &str) -> Result<(&'a QuorumNode, &'a str)> {
        let is_it = |it: &&QuorumNode| {
            it.id == self.id && (self.directory_id.is_none() || it.directory_id == self.directory_id)
        };
        let fault = match Vec::from_iter(members.iter().filter(is_it))[..] {
            [member @ QuorumNode { directory_id: Some(directory), .. }] => return Ok((member, directory)),
            [_] => "has no directory id, so the quorum is static; change controller.quorum.voters instead"
                .to_owned(),
            [] => format!(
                "is not among the {role}, which are {}",
                ids(&Vec::from_iter(members.iter().map(|it| it.id)))
            ),
            _ => "has several directories; choose one with --directory-id".to_owned(),
        };
        Err(Failure::new(format_args!("node {} {fault}", self.id)))
    }
}

fn to_json(quorum: &QuorumDescription, member: &QuorumNode) -> Value {
    let role = match quorum.voters.contains(member) {
        true if quorum.leader == Some(member.id) => "leader",
        true => "voter",
        false => "observer",
    };
    json!({
        "node": member.id,
        "role": role,
        "log_end_offset": member.log_end_offset,
        "lag": member.log_end_offset.map(|end| quorum.high_watermark.saturating_sub(end).max(0)),
        "last_fetch_timestamp": member.last_fetch_timestamp,
        "last_caught_up_timestamp": member.last_caught_up_timestamp,
        "directory_id": member.directory_id,
        "listeners": member.listeners,
    })
}
