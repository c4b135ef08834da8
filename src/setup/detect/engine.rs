//! The database servers that can be recognised, and the toolkit for each.

use serde_json::json;

use crate::harness::file_names::TOOLKIT_FILE;
use crate::setup::{Draft, DraftFolder};

pub const SQL: &str = "the bundled sql toolkit, which only reads";
const SQL_FILES: [(&str, &str); 5] = [
    ("server.py", include_str!("../../../toolkits/sql/server.py")),
    ("databases.py", include_str!("../../../toolkits/sql/databases.py")),
    ("pyproject.toml", include_str!("../../../toolkits/sql/pyproject.toml")),
    (TOOLKIT_FILE, include_str!("../../../toolkits/sql/toolkit.json")),
    ("README.md", include_str!("../../../toolkits/sql/README.md")),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DatabaseEngine {
    Postgres,
    Mysql,
    Mongo,
    Redis,
}

pub struct EngineInfo {
    pub title: &'static str,
    pub scheme: &'static str,
    pub port: &'static str,
    /// The names of the engine's URL schemes, drivers and images.
    words: &'static [&'static str],
    /// The variables with which its image is given a user, a password and a database.
    pub image_variables: [&'static [&'static str]; 3],
    pub default_user: &'static str,
}

impl DatabaseEngine {
    /// Gives the engine for a word such as `postgresql+asyncpg`, `pgsql` or `mariadb`.
    pub fn from_name(word: &str) -> Option<Self> {
        let word = word.split('+').next().unwrap_or(word).to_lowercase();
        let all = [Self::Postgres, Self::Mysql, Self::Mongo, Self::Redis];
        all.into_iter().find(|engine| engine.info().words.contains(&&*word))
    }

    pub fn info(self) -> EngineInfo {
        match self {
            Self::Postgres => EngineInfo {
                title: "PostgreSQL",
                scheme: "postgresql",
                port: "5432",
                words: &[
                    "postgres",
                    "postgresql",
                    "pg",
                    "pgsql",
                    "postgis",
                    "pgvector",
                    "timescaledb",
                    "timescaledb-ha",
                ],
                image_variables: [&["POSTGRES_USER"], &["POSTGRES_PASSWORD"], &["POSTGRES_DB"]],
                default_user: "postgres",
            },
            Self::Mysql => EngineInfo {
                title: "MySQL",
                scheme: "mysql",
                port: "3306",
                words: &["mysql", "mariadb", "mysql-server"],
                image_variables: [
                    &["MYSQL_USER", "MARIADB_USER"],
                    &[
                        "MYSQL_PASSWORD",
                        "MARIADB_PASSWORD",
                        "MYSQL_ROOT_PASSWORD",
                        "MARIADB_ROOT_PASSWORD",
                    ],
                    &["MYSQL_DATABASE", "MARIADB_DATABASE"],
                ],
                default_user: "root",
            },
            Self::Mongo => EngineInfo {
                title: "MongoDB",
                scheme: "mongodb",
                port: "27017",
                words: &["mongo", "mongodb", "mongodb-community-server"],
                image_variables: [
                    &["MONGO_INITDB_ROOT_USERNAME"],
                    &["MONGO_INITDB_ROOT_PASSWORD"],
                    &[],
                ],
                default_user: "",
            },
            Self::Redis => EngineInfo {
                title: "Redis",
                scheme: "redis",
                port: "6379",
                words: &["redis", "rediss", "valkey", "redis-stack", "redis-stack-server"],
                image_variables: [&[], &["REDIS_PASSWORD"], &[]],
                default_user: "",
            },
        }
    }

    /// Gives a toolkit for the server at `url`, and a phrase that says what the toolkit runs.
    pub fn toolkit(self, url: &str) -> (Draft, &'static str) {
        match self {
            Self::Postgres => (sql_toolkit(url, database_sandbox("${DATABASE_URL}")), SQL),
            Self::Mysql => {
                let args = ["-y", "@bytebase/dbhub@1.4.0"];
                let sandbox = database_sandbox("${DSN}");
                let entry = json!({"command": "npx", "args": args, "env": {"DSN": url}, "sandbox": sandbox});
                (Draft::new("mysql", entry), "@bytebase/dbhub, which can write and needs Node 22")
            }
            // MongoDB's driver learns its hosts from the server and from DNS, so no sandbox could
            // list them.
            Self::Mongo => {
                let args = ["-y", "mongodb-mcp-server@3.0.4", "--readOnly"];
                let env =
                    json!({"MDB_MCP_CONNECTION_STRING": url, "MDB_MCP_TELEMETRY": "disabled"});
                let entry = json!({"command": "npx", "args": args, "env": env});
                (Draft::new("mongodb", entry), "mongodb-mcp-server, set to only read")
            }
            Self::Redis => {
                let args = ["redis-mcp-server@0.5.1", "--url", url];
                let mut sandbox = database_sandbox(url);
                // One of the server's tools searches Redis's manual.
                sandbox["network"] = json!(["redis.io"]);
                let entry = json!({"command": "uvx", "args": args, "sandbox": sandbox});
                (Draft::new("redis", entry), "redis-mcp-server, which can write")
            }
        }
    }
}

/// Gives a sandbox that reaches only the database. The entry is committed, so `address` refers to a
/// variable, whose value is each person's own. The sandbox is optional, since a teammate's system
/// may have none.
fn database_sandbox(address: &str) -> serde_json::Value {
    json!({"database": address, "optional": true})
}

/// Makes a draft of the bundled sql toolkit. Its own sandbox may read the whole project, its `.env`
/// included, so each caller gives a narrower one.
pub fn sql_toolkit(url: &str, sandbox: serde_json::Value) -> Draft {
    let files = SQL_FILES.map(|(name, text)| (name, text.to_owned())).into();
    let entry = json!({"env": {"DATABASE_URL": url}, "sandbox": sandbox});
    Draft { folder: Some(DraftFolder::Files(files)), ..Draft::new("sql", entry) }
}
