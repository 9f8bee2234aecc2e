//! Adds up deposits in a SQLite file, crashes halfway, and still counts each deposit once.
//!
//! `cargo run --example exactly_once_sqlite`. It gives up after 60 s.

#[path = "../common/mod.rs"]
mod common;
mod store;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use common::{Crash, Demo, Result, check, spawn_process, unique};
use ottla::{Client, Failure, Guarantee, Record};
use store::Sqlite;

const ACCOUNTS: [&str; 3] = ["ada", "bob", "x'); DROP TABLE balances; --"];
const DEPOSITS: usize = 900;
const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS balances (account TEXT PRIMARY KEY, total INTEGER NOT NULL)";
/// Running this twice for one deposit would give a wrong balance.
const DEPOSIT: &str = "INSERT INTO balances VALUES (?1, ?2) ON CONFLICT DO UPDATE SET total = total + ?2";

#[derive(Clone)]
struct Bank {
    group: String,
    topic: String,
    file: PathBuf,
    session_timeout: Duration,
}

impl Bank {
    async fn work(self, client: Client, crash: Arc<Crash>) -> Result {
        let consumer = (client.consumer(self.group).subscribe([self.topic]))
            .session_timeout(self.session_timeout)
            .until_end()
            .guarantee(Guarantee::exactly_once_store(Sqlite::open(&self.file, SCHEMA)?))
            .await?;
        let run = consumer.run_batches(async move |messages, mut tx| {
            for (index, message) in messages.iter().enumerate() {
                let text =
                    |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned();
                let amount: i64 =
                    text(message.value()).parse().map_err(|error| Failure::permanent(error).at(index))?;
                tx.execute(DEPOSIT, [text(message.key()).into(), amount.into()]);
                crash.count_one().await;
            }
            Ok(tx)
        });
        // SQLite has one writer at a time, so concurrent handlers would only wait for each other.
        Ok(run.max_messages(40).one_at_a_time().await?)
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let folder = env::temp_dir().join(unique("ottla-bank"));
    let outcome = common::run(async |demo| {
        fs::create_dir(&folder)?;
        crash_and_recover(demo, folder.join("bank.db")).await
    })
    .await;
    let _ = fs::remove_dir_all(folder);
    outcome
}

async fn crash_and_recover(demo: &mut Demo, file: PathBuf) -> Result {
    let topic = demo.topic("deposits", 3, None).await?;
    let producer = demo.client.producer().await?;
    for account in ACCOUNTS.iter().cycle().take(DEPOSITS) {
        producer.send(Record::new(&topic).with_key(account).with_value("5")).await?;
    }
    producer.close().await?;
    let database = Sqlite::open(&file, SCHEMA)?;
    let bank = Bank { group: unique("bank"), topic, file, session_timeout: demo.session_timeout };

    let (crashing, crash) = (bank.clone(), Crash::after(DEPOSITS / 2));
    spawn_process(demo.bootstrap.clone(), |client| {
        crash.clone().run_until_crash(crashing.work(client, crash))
    })
    .await??;
    println!("The first worker crashed at deposit {} of {DEPOSITS}, in the middle of a batch:", DEPOSITS / 2);
    print_balances(&database).await?;

    bank.work(demo.client.clone(), Crash::never()).await?;
    println!("The second went on from the offsets in the database:");
    let expected = (DEPOSITS / ACCOUNTS.len() * 5) as i64;
    check(print_balances(&database).await? == [expected; 3], "each deposit counts once")?;
    println!("Each deposit counted once, since offset and balance change in one transaction.");
    Ok(())
}

async fn print_balances(database: &Sqlite) -> Result<Vec<i64>> {
    let balances: Vec<(String, i64)> = database
        .with(|connection| {
            let mut select = connection.prepare("SELECT account, total FROM balances ORDER BY account")?;
            select.query_map([], |row| row.try_into())?.collect()
        })
        .await?;
    for (account, total) in &balances {
        println!("  {total:>5}  {}", common::printable(account.as_bytes()));
    }
    Ok(balances.into_iter().map(|(_, total)| total).collect())
}
