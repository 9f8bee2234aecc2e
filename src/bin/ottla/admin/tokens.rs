//! `ottla tokens`.

use std::time::Duration;

use clap::{Args, Subcommand};
use ottla::Admin;
use ottla::admin::{DelegationToken, NewDelegationToken};
use serde_json::{Value, json};

use super::acls::parse_principal;
use super::plan::Plan;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::Column::{self, Text, Time};
use crate::output::note;
use crate::time::parse_duration;

const EXAMPLES: &str = "\
Examples:
  ottla tokens create --renewer User:scheduler --max-lifetime 2d --json > token.json
  ottla tokens list
  ottla tokens renew 0mYbWRzlQKu1Xz3uYVz0cw
  ottla tokens expire 0mYbWRzlQKu1Xz3uYVz0cw --execute";

const COLUMNS: [Column; 5] = [
    Text("TOKEN", "token"),
    Text("OWNER", "owner"),
    Text("RENEWERS", "renewers"),
    Time("EXPIRES", "expiry_timestamp"),
    Time("AT-THE-LATEST", "max_timestamp"),
];

/// List, create, renew and expire delegation tokens. It needs a login with SASL or a certificate
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Tokens {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// List the tokens that you own, may renew or may describe, without their secrets
    #[command(after_help = EXAMPLES)]
    List,
    /// Create a token, and print it with its HMAC, which is its password for SCRAM
    #[command(after_help = EXAMPLES)]
    Create {
        /// Create it for another principal, such as User:ada
        #[arg(long, value_name = "PRINCIPAL", value_parser = parse_principal)]
        owner: Option<String>,
        /// A principal that may renew and expire it; repeat it for more
        #[arg(long, value_name = "PRINCIPAL", value_parser = parse_principal)]
        renewer: Vec<String>,
        /// How long renewals can keep it alive, such as 2d [default: the broker's limit]
        #[arg(long, value_name = "TIME", value_parser = parse_duration)]
        max_lifetime: Option<Duration>,
    },
    /// Keep a token valid for longer
    #[command(after_help = EXAMPLES)]
    Renew {
        /// The token's id
        #[arg(allow_hyphen_values = true)]
        token: String,
        /// For how long from now, such as 12h [default: the broker's limit]
        #[arg(long, value_name = "TIME", value_parser = parse_duration)]
        period: Option<Duration>,
    },
    /// End a token. It shows the plan, and acts only with --execute
    #[command(after_help = EXAMPLES)]
    Expire {
        /// The token's id
        #[arg(allow_hyphen_values = true)]
        token: String,
        /// After how long, such as 15m [default: at once]
        #[arg(long, value_name = "TIME", value_parser = parse_duration)]
        after: Option<Duration>,
        #[command(flatten)]
        plan: Plan,
    },
}

impl Tokens {
    pub(crate) async fn run(self, context: &mut Context) -> Result {
        let (admin, out) = (context.connect().await?.admin(), &mut context.out);
        match self.action {
            Action::List => {
                let rows = Vec::from_iter(admin.list_delegation_tokens().await?.iter().map(to_json));
                out.list_or(&COLUMNS, &rows, "There are no tokens.")
            }
            Action::Create { owner, renewer, max_lifetime } => {
                let new = owner.into_iter().fold(NewDelegationToken::new(), NewDelegationToken::owner);
                let new = max_lifetime.into_iter().fold(new, NewDelegationToken::max_lifetime);
                let token = admin
                    .create_delegation_token(renewer.into_iter().fold(new, NewDelegationToken::renewer))
                    .await?;
                let mut row = to_json(&token);
                row["hmac"] = token.hmac().into();
                note("Created a token. Keep its HMAC secret; no other command prints it.");
                out.list(&[&COLUMNS[..], &[Text("HMAC", "hmac")]].concat(), &[row])
            }
            Action::Renew { token, period } => {
                let mut token = find(&admin, &token).await?;
                token.expiry_timestamp = admin.renew_delegation_token(token.hmac(), period).await?;
                out.list(&COLUMNS, &[to_json(&token)])
            }
            Action::Expire { token, after, plan } => {
                let mut token = find(&admin, &token).await?;
                if plan.execute {
                    token.expiry_timestamp =
                        admin.expire_delegation_token(token.hmac(), after.unwrap_or_default()).await?;
                }
                plan.report(out, &COLUMNS, vec![to_json(&token)], "Changed when the token expires.")
            }
        }
    }
}

/// Kafka names a token by its secret. Looking that up keeps it off the command line.
async fn find(admin: &Admin, id: &str) -> Result<DelegationToken> {
    let found = admin.list_delegation_tokens().await?.into_iter().find(|token| token.id == id);
    // The error does not quote the argument, which may be an HMAC.
    found.ok_or_else(|| Failure::new("no token that you may see has that id; `ottla tokens list` shows them"))
}

fn to_json(token: &DelegationToken) -> Value {
    json!({
        "token": token.id,
        "owner": token.owner,
        "requester": token.requester,
        "renewers": token.renewers,
        "issue_timestamp": token.issue_timestamp,
        "expiry_timestamp": token.expiry_timestamp,
        "max_timestamp": token.max_timestamp,
    })
}
