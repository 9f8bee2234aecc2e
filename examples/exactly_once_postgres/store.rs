//! An offset store on PostgreSQL. The handler's rows and the offsets go into one transaction.
//!
//! After an error from the store, ottla backs off, loads the offsets again and goes on from them. That also
//! covers a `COMMIT` whose response was lost. So all that the store must do to recover is to reconnect.

use std::error::Error as _;
use std::io;
use std::ops::Deref;
use std::sync::Mutex;
use std::time::Duration;

use ottla::{BoxError, Checkpoint, Commit, Failure, OffsetStore, TopicPartition, async_trait};
use tokio::task::AbortHandle;
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, Error, NoTls, Row};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How soon a server that has vanished, as in a failover, breaks the connection.
const NETWORK_TIMEOUT: Duration = Duration::from_secs(30);
/// A worker that freezes in a transaction keeps its locks, and the partition's next owner waits for them. The
/// server ends such a session after this time.
const SESSION: &str = "SET idle_in_transaction_session_timeout = '30s'; SET statement_timeout = '60s'";

/// Two sessions that run `CREATE TABLE IF NOT EXISTS` at once can fail, so workers take turns.
const LOCK_SCHEMA: &str = "SELECT pg_advisory_xact_lock(hashtext('kafka_offsets'))";
/// It serves one group. Give another group its own table, or its own schema through `search_path`.
const OFFSETS: &str = "CREATE TABLE IF NOT EXISTS kafka_offsets (
    topic text, partition bigint, next_offset bigint NOT NULL, topic_id text, PRIMARY KEY (topic, partition))";

const SELECT_OFFSET: &str = "SELECT next_offset FROM kafka_offsets WHERE topic = $1 AND partition = $2";
const SELECT_TOPIC_ID: &str = "SELECT topic_id FROM kafka_offsets WHERE topic = $1 AND partition = $2";
// These two fence a zombie. If another transaction has written the row, each waits for it to end and then checks
// its condition again. So of two workers that expect the same offset, only one changes a row.
const INSERT_OFFSET: &str = "INSERT INTO kafka_offsets VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
const UPDATE_OFFSET: &str = "UPDATE kafka_offsets SET next_offset = $3, topic_id = $4
    WHERE topic = $1 AND partition = $2 AND next_offset = $5 AND topic_id IS NOT DISTINCT FROM $6";

pub(crate) struct Postgres {
    config: Config,
    /// A run across partitions has one transaction at a time, so one connection is enough to keep.
    idle: Mutex<Option<Connection>>,
}

/// Dropping it closes the socket, even in the middle of a statement.
pub(crate) struct Connection {
    client: Client,
    task: AbortHandle,
}

/// It owns its connection, and only a commit gives that back. Dropping it closes the connection, and the server
/// then rolls back.
pub(crate) struct Transaction(Connection);

impl Connection {
    pub(crate) async fn open(config: &Config) -> Result<Self, BoxError> {
        let connect = async {
            // For TLS, pass a connector from a crate such as tokio-postgres-rustls.
            let (client, socket) = config.connect(NoTls).await?;
            let connection = Self { client, task: tokio::spawn(socket).abort_handle() };
            connection.batch_execute(SESSION).await.map(|()| connection)
        };
        match timeout(CONNECT_TIMEOUT, connect).await {
            Ok(Ok(connection)) => Ok(connection),
            Ok(Err(error)) => Err(format!("cannot connect to PostgreSQL: {}", Failure::from(error)).into()),
            Err(_) => Err(format!("cannot connect to PostgreSQL within {CONNECT_TIMEOUT:?}").into()),
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Deref for Connection {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Deref for Transaction {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.0
    }
}

impl Postgres {
    /// `schema` creates the tables of the output.
    pub(crate) async fn open(mut config: Config, schema: &str) -> Result<Self, BoxError> {
        config.keepalives_idle(NETWORK_TIMEOUT / 3).keepalives_interval(NETWORK_TIMEOUT / 3);
        config.tcp_user_timeout(NETWORK_TIMEOUT);
        let connection = Connection::open(&config).await?;
        // The statements of one simple query run in one transaction.
        connection.batch_execute(&format!("{LOCK_SCHEMA}; {OFFSETS}; {schema}")).await?;
        Ok(Self { config, idle: Mutex::new(Some(connection)) })
    }

    async fn take_connection(&self) -> Result<Connection, BoxError> {
        let idle = self.idle.lock().ok().and_then(|mut idle| idle.take());
        match idle.filter(|connection| !connection.is_closed()) {
            Some(connection) => Ok(connection),
            None => Connection::open(&self.config).await,
        }
    }

    async fn select(&self, query: &str, partition: &TopicPartition) -> Result<Option<Row>, BoxError> {
        let connection = self.take_connection().await?;
        let number = i64::from(partition.partition());
        let row = connection.query_opt(query, &[&partition.topic(), &number]).await?;
        self.keep_connection(connection);
        Ok(row)
    }

    /// A connection is kept only after a call that succeeded, so the next call never gets one in an unknown state.
    fn keep_connection(&self, connection: Connection) {
        if let Ok(mut idle) = self.idle.lock() {
            *idle = Some(connection);
        }
    }
}

#[async_trait]
impl OffsetStore for Postgres {
    type Tx = Transaction;

    async fn load(&self, partition: &TopicPartition) -> Result<Option<i64>, BoxError> {
        Ok(self.select(SELECT_OFFSET, partition).await?.map(|row| row.try_get(0)).transpose()?)
    }

    async fn load_topic_id(&self, partition: &TopicPartition) -> Result<Option<String>, BoxError> {
        Ok(self.select(SELECT_TOPIC_ID, partition).await?.map_or(Ok(None), |row| row.try_get(0))?)
    }

    async fn begin(&self) -> Result<Transaction, BoxError> {
        let connection = self.take_connection().await?;
        connection.batch_execute("BEGIN").await?;
        Ok(Transaction(connection))
    }

    async fn commit(&self, tx: Transaction, at: &Checkpoint) -> Result<Commit, BoxError> {
        self.commit_all(tx, std::slice::from_ref(at)).await
    }

    async fn commit_all(&self, tx: Transaction, checkpoints: &[Checkpoint]) -> Result<Commit, BoxError> {
        for at in checkpoints {
            let (topic, partition) = (at.partition.topic(), i64::from(at.partition.partition()));
            let changed_rows = match at.expected {
                None => tx.execute(INSERT_OFFSET, &[&topic, &partition, &at.next, &at.topic_id]).await?,
                Some(expected) => {
                    let (id, expected_id) = (&at.topic_id, &at.expected_topic_id);
                    tx.execute(UPDATE_OFFSET, &[&topic, &partition, &at.next, id, &expected, expected_id])
                        .await?
                }
            };
            if changed_rows == 0 {
                return Ok(Commit::Stale);
            }
        }
        tx.batch_execute("COMMIT").await?;
        self.keep_connection(tx.0);
        Ok(Commit::Done)
    }
}

/// Makes a handler's failure from an error of PostgreSQL. It is transient if the same statement can pass later.
pub(crate) fn classify(error: Error) -> Failure {
    // A lost connection, a deadlock or a serialization failure, a full disk, a shutdown or a statement timeout,
    // and an I/O error.
    const TRANSIENT_CLASSES: [&str; 5] = ["08", "40", "53", "57", "58"];
    const TRANSIENT_STATES: [SqlState; 3] = [
        SqlState::LOCK_NOT_AVAILABLE,
        SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT,
        // During a failover, the address can lead to a standby.
        SqlState::READ_ONLY_SQL_TRANSACTION,
    ];

    let is_transient = match error.code() {
        Some(state) => {
            TRANSIENT_STATES.contains(state)
                || TRANSIENT_CLASSES.iter().any(|class| state.code().starts_with(class))
        }
        None => error.is_closed() || error.source().is_some_and(|source| source.is::<io::Error>()),
    };
    if is_transient { Failure::transient(error) } else { Failure::permanent(error) }
}
