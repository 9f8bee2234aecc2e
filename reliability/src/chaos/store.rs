//! The SQLite store of the examples, holding rows.

#[path = "../../../examples/exactly_once_sqlite/store.rs"]
mod example;

use ottla::{BoxError, Checkpoint, Commit, OffsetStore, TopicPartition, async_trait};

use self::example::Sqlite;
use super::BoxResult;
use super::worker::Folder;
use crate::history::Row;

pub(super) struct SqliteStore(Sqlite);

impl SqliteStore {
    pub(super) fn open(folder: &Folder) -> BoxResult<Self> {
        let schema = "PRAGMA synchronous = OFF; CREATE TABLE IF NOT EXISTS output (json TEXT NOT NULL)";
        Ok(Self(Sqlite::open(&folder.path.join("output.db"), schema)?))
    }

    pub(super) async fn rows(&self) -> BoxResult<Vec<Row>> {
        let select = |connection: &mut rusqlite::Connection| -> rusqlite::Result<Vec<String>> {
            connection
                .prepare("SELECT json FROM output ORDER BY rowid")?
                .query_map([], |it| it.get(0))?
                .collect()
        };
        self.0.with(select).await?.iter().map(|json| Ok(serde_json::from_str(json)?)).collect()
    }
}

#[async_trait]
impl OffsetStore for SqliteStore {
    type Tx = Vec<Row>;

    async fn load(&self, partition: &TopicPartition) -> Result<Option<i64>, BoxError> {
        self.0.load(partition).await
    }

    async fn load_topic_id(&self, partition: &TopicPartition) -> Result<Option<String>, BoxError> {
        self.0.load_topic_id(partition).await
    }

    async fn begin(&self) -> Result<Vec<Row>, BoxError> {
        Ok(Vec::new())
    }

    async fn commit(&self, rows: Vec<Row>, at: &Checkpoint) -> Result<Commit, BoxError> {
        self.commit_all(rows, std::slice::from_ref(at)).await
    }

    async fn commit_all(&self, rows: Vec<Row>, checkpoints: &[Checkpoint]) -> Result<Commit, BoxError> {
        let mut statements = self.0.begin().await?;
        for row in rows {
            statements.execute("INSERT INTO output VALUES (?)", [serde_json::to_string(&row)?.into()]);
        }
        self.0.commit_all(statements, checkpoints).await
    }
}
