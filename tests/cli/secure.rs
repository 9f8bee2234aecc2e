//! `doctor`, `acls`, `users` and `tokens`, on real Kafka with TLS, SASL and ACLs.
//!
//! ```sh
//! export KAFKA_SECURE=1 KAFKA_BROKERS=1
//! KAFKA_BOOTSTRAP=$(scripts/kafka up) cargo test --test cli -- --ignored secure::
//! ```

use std::env;
use std::process::{Command, Stdio};

use ottla::NewTopic;
use serde_json::json;

use crate::doctor::{assert_stops_at, outcomes};
use crate::harness::{Exited, Ottla, real_kafka};
use crate::peers::{Tools, assert_has};
use crate::support::{Kafka, TestResult, eventually, script, unique};

/// The listeners of `scripts/kafka`, by how far their ports lie above the plain one.
const PLAIN: u16 = 0;
const TLS: u16 = 10;
const SASL: u16 = 20;
const SASL_TLS: u16 = 30;
const MUTUAL: u16 = 40;

struct Secure {
    /// On the plain listener, where anything is allowed.
    kafka: Kafka,
    port: u16,
}

impl Secure {
    async fn start() -> TestResult<Self> {
        assert!(env::var("KAFKA_SECURE").is_ok(), "this test needs KAFKA_SECURE=1 scripts/kafka up");
        let kafka = real_kafka().await?;
        Ok(Self { port: kafka.bootstrap.split([':', ',']).nth(1).ok_or("no port")?.parse()?, kafka })
    }

    async fn run(&self, listener: u16, words: &str) -> TestResult<Exited> {
        Ottla::at(&format!("127.0.0.1:{}", self.port + listener), &format!("{words} --json")).run().await
    }
}

fn login(mechanism: &str, user: &str, password: &str) -> String {
    format!(
        "-X security.protocol=SASL_PLAINTEXT -X sasl.mechanism={mechanism} -X sasl.username={user} -X sasl.password={password}"
    )
}

#[tokio::test]
#[ignore = "needs real Kafka with logins"]
async fn doctor_names_a_wrong_protocol_an_untrusted_certificate_and_a_wrong_password() -> TestResult {
    let secure = Secure::start().await?;
    let trust = format!("-X ssl.ca.location={}/ca.pem", script(&["certificates"]).await?);
    let both = |password| {
        format!("{} -X security.protocol=SASL_SSL {trust}", login("SCRAM-SHA-512", "test", password))
    };
    for (listener, flags, check, words) in [
        (TLS, String::new(), "protocol", ["needs TLS", "set security.protocol to SSL"]),
        (PLAIN, format!("-X security.protocol=SSL {trust}"), "protocol", ["speaks plaintext", "is SSL now"]),
        (SASL, String::new(), "protocol", ["requires SASL", "security.protocol=SASL_PLAINTEXT"]),
        (PLAIN, login("PLAIN", "test", "hunter2"), "protocol", ["does not use SASL", "SASL port"]),
        (TLS, "-X security.protocol=SSL".to_owned(), "tls", ["is not trusted", "ssl.ca.location"]),
        (
            MUTUAL,
            format!("-X security.protocol=SSL {trust}"),
            "tls",
            ["client certificate", "ssl.keystore.location"],
        ),
        (SASL, login("PLAIN", "test", "hunter2"), "sasl", ["SASL_AUTHENTICATION_FAILED", "password"]),
        (SASL_TLS, both("hunter2"), "sasl", ["SASL_AUTHENTICATION_FAILED", "password"]),
    ] {
        let ended = secure.run(listener, &format!("doctor {flags}")).await?;
        assert!(!format!("{ended:?}").contains("hunter2"));
        assert_stops_at(ended, check, &words);
    }
    let controller = Ottla::at(&format!("127.0.0.1:{}", secure.port - 1), "doctor --json").run().await?;
    assert_stops_at(controller, "protocol", &["a controller's listener"]);
    let sound = secure
        .run(SASL_TLS, &format!("doctor {}", both("test-secret")))
        .await?
        .exits(0, &["Nothing is wrong"]);
    assert_eq!(outcomes(sound), "settings:ok tcp:ok tls:ok sasl:ok cluster:ok advertised:ok");
    Ok(())
}

#[tokio::test]
#[ignore = "needs real Kafka with logins"]
async fn doctor_names_each_missing_acl_and_the_command_that_it_gives_mends_it() -> TestResult {
    let secure = Secure::start().await?;
    let (topic, group, user) = (unique("topic"), unique("group"), unique("user"));
    secure.kafka.client.admin().create_topic(NewTopic::new(&topic).partitions(1)).await?;
    Ottla::on(&secure.kafka, &format!("users set {user}")).run_with("hunter2\n").await?.exits(0, &[]);
    let as_user = login("SCRAM-SHA-512", &user, "hunter2");
    let doctor = format!("doctor {as_user} --topic {topic} --group {group} --needs write");
    for cause in ["may not read in group", "may not read topic", "may not write topic"] {
        let ended = secure.run(SASL, &doctor).await?;
        let fix = ended.stderr.split('`').nth(1).unwrap_or_default().replace("ottla ", "");
        assert_stops_at(ended, "acl", &[cause]);
        secure.run(PLAIN, &fix).await?.exits(0, &["Added 1 ACL"]);
    }
    assert!(outcomes(secure.run(SASL, &doctor).await?).ends_with("acl:ok replicas:ok transactions:ok"));
    secure.run(SASL, &format!("consume {topic} -e -g {group} {as_user}")).await?.exits(0, &[]);

    let mut tools = Tools::start(&secure.kafka.bootstrap).await?;
    let listed = tools.run(&format!("AclCommand @ --list --topic {topic}")).await?;
    assert_has(&listed, &format!("(principal=User:{user}, host=*, operation=WRITE, permissionType=ALLOW)"));
    assert_has(
        &tools.run(&format!("ConfigCommand @ --describe --user {user}")).await?,
        "SCRAM-SHA-512=iterations=4096",
    );

    assert_eq!(
        secure.run(PLAIN, &format!("acls delete --principal User:{user} --execute")).await?.json().len(),
        3
    );
    assert_stops_at(
        secure.run(SASL, &format!("doctor {as_user} -t {topic}")).await?,
        "acl",
        &["neither read nor write"],
    );
    secure.run(PLAIN, &format!("users delete {user} --execute")).await?.exits(0, &[]);
    assert_stops_at(secure.run(SASL, &doctor).await?, "sasl", &["SASL_AUTHENTICATION_FAILED"]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs real Kafka with logins"]
async fn a_token_is_created_renewed_and_expired_and_only_create_prints_its_secret() -> TestResult {
    let (secure, owner) = (Secure::start().await?, login("PLAIN", "guest", "guest-secret"));
    let tokens = async |words: &str| {
        TestResult::Ok(secure.run(SASL, &format!("tokens {words} {owner}")).await?.json())
    };
    let created = tokens("create --renewer User:test --max-lifetime 2d").await?.remove(0);
    let [id, hmac] = ["token", "hmac"].map(|field| created[field].as_str().unwrap_or_default());
    assert_eq!((&created["owner"], &created["renewers"]), (&json!("User:guest"), &json!(["User:test"])));
    let find = async || tokens("list").await.unwrap().into_iter().find(|token| token["token"] == id);
    eventually("the token is listed", async || find().await.is_some()).await;
    assert!(!find().await.unwrap_or_default().to_string().contains(hmac));

    let renewed = tokens(&format!("renew {id} --period 1h")).await?.remove(0);
    assert!(renewed["expiry_timestamp"].as_i64() < created["expiry_timestamp"].as_i64());
    assert_eq!(tokens(&format!("expire {id}")).await?[0]["executed"], false);
    tokens(&format!("expire {id} --execute")).await?;
    eventually("the token is gone", async || find().await.is_none()).await;
    Ok(())
}

/// A broker's advertised address cannot be changed while it runs, so this is a cluster of its own.
struct Misadvertised {
    port: u16,
}

impl Misadvertised {
    fn script(&self, argument: &str) -> TestResult {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/kafka"));
        command.arg(argument).env_remove("KAFKA_SECURE").env_remove("KAFKA_DIR").stdout(Stdio::null());
        command.env("KAFKA_PORT", self.port.to_string()).env("KAFKA_BROKERS", "1");
        command
            .env("KAFKA_SETTINGS", format!("advertised.listeners=PLAINTEXT://127.0.0.1:{}", self.port + 2));
        if command.status()?.success() {
            Ok(())
        } else {
            Err(format!("scripts/kafka {argument} failed").into())
        }
    }
}

impl Drop for Misadvertised {
    fn drop(&mut self) {
        let _ = self.script("down");
    }
}

#[tokio::test]
#[ignore = "needs real Kafka with logins"]
async fn doctor_names_a_wrong_advertised_address() -> TestResult {
    let cluster = Misadvertised { port: Secure::start().await?.port + 60 };
    cluster.script("up")?;
    let ended = Ottla::at(&format!("127.0.0.1:{}", cluster.port + 1), "doctor --json").run().await?;
    let cause = format!("broker 1 advertises 127.0.0.1:{}, but nothing listens", cluster.port + 2);
    assert_stops_at(ended, "advertised", &[&cause, "advertised.listeners"]);
    Ok(())
}
