//! An offset store on a SQLite file, which several processes can share.

use std::path::Path;
use std::slice;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ottla::{BoxError, Checkpoint, Commit, OffsetStore, TopicPartition, async_trait};
use rusqlite::types::Value;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params_from_iter};

const OFFSETS: &str = "CREATE TABLE IF NOT EXISTS offsets (
    topic TEXT NOT NULL, partition INTEGER NOT NULL, next INTEGER NOT NULL, topic_id TEXT,
    PRIMARY KEY (topic, partition))";

#[derive(Clone)]
pub(crate) struct Sqlite(Arc<Mutex<Connection>>);

/// Statements that run at the commit. SQLite has one writer at a time, so a transaction that stayed
/// open through a slow or frozen handler would block every other worker.
#[derive(Default)]
pub(crate) struct Statements(Vec<(&'static str, Vec<Value>)>);

impl Statements {
    pub(crate) fn execute(&mut self, sql: &'static str, parameters: impl IntoIterator<Item = Value>) {
        self.0.push((sql, parameters.into_iter().collect()));
    }
}

impl Sqlite {
    /// `schema` creates the tables of the output.
    pub(crate) fn open(path: &Path, schema: &str) -> rusqlite::Result<Self> {
        let connection = Connection::open(path)?;
        connection.busy_timeout(Duration::from_secs(10))?;
        connection.pragma_update(None, "journal_mode", "WAL")?;
        connection.execute_batch(OFFSETS)?;
        // A file from before the store kept topic ids lacks their column.
        if !connection.column_exists(None::<&str>, "offsets", "topic_id")? {
            connection.execute_batch("ALTER TABLE offsets ADD COLUMN topic_id TEXT")?;
        }
        connection.execute_batch(schema)?;
        Ok(Self(Arc::new(Mutex::new(connection))))
    }

    /// SQLite blocks, so it gets a thread.
    pub(crate) async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, BoxError> {
        let connection = self.0.clone();
        tokio::task::spawn_blocking(move || {
            Ok(work(&mut *connection.lock().map_err(|_| "an earlier call panicked")?)?)
        })
        .await?
    }
}

/// The partition's offset and its topic id.
fn stored(
    connection: &Connection,
    partition: &TopicPartition,
) -> rusqlite::Result<(Option<i64>, Option<String>)> {
    let mut select =
        connection.prepare("SELECT next, topic_id FROM offsets WHERE topic = ? AND partition = ?")?;
    let row = select.query_row((partition.topic(), partition.partition()), |row| row.try_into());
    row.optional().map(Option::unwrap_or_default)
}

#[async_trait]
impl OffsetStore for Sqlite {
    type Tx = Statements;

    async fn load(&self, partition: &TopicPartition) -> Result<Option<i64>, BoxError> {
        let partition = partition.clone();
        self.with(move |connection| Ok(stored(connection, &partition)?.0)).await
    }

    async fn load_topic_id(&self, partition: &TopicPartition) -> Result<Option<String>, BoxError> {
        let partition = partition.clone();
        self.with(move |connection| Ok(stored(connection, &partition)?.1)).await
    }

    async fn begin(&self) -> Result<Statements, BoxError> {
        Ok(Statements::default())
    }

    async fn commit(&self, statements: Statements, at: &Checkpoint) -> Result<Commit, BoxError> {
        self.commit_all(statements, slice::from_ref(at)).await
    }

    async fn commit_all(&self, statements: Statements, all: &[Checkpoint]) -> Result<Commit, BoxError> {
        let all = all.to_vec();
        self.with(move |connection| {
            // The write lock comes first, so nobody can move an offset between the check and the write.
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for at in all {
                if stored(&transaction, &at.partition)? != (at.expected, at.expected_topic_id) {
                    return Ok(Commit::Stale);
                }
                let row = (at.partition.topic(), at.partition.partition(), at.next, at.topic_id);
                transaction.execute("INSERT OR REPLACE INTO offsets VALUES (?, ?, ?, ?)", row)?;
            }
            for (sql, parameters) in statements.0 {
                transaction.execute(sql, params_from_iter(parameters))?;
            }
            transaction.commit().map(|()| Commit::Done)
        })
        .await
    }
}
