//! The options under `kitbag.limits`.
//!
//! To add a limit, add it to the list below. Its field, its default, the reading of its value, its
//! part of the JSON Schema and its row in the manual all follow from the list.

use std::borrow::Cow;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value};

use super::json::Node;
use super::shapes::{Count, Time, written_time};
use crate::Diagnostic;

const MIB: usize = 1 << 20;

/// Makes [`Limits`] from lines of the form `"key" => field: type = default;`. A line's doc comment
/// is also its description in the schema, and its type sets its bounds (see [`Amount`]).
macro_rules! limits {
    ($($(#[doc = $doc:literal])+ $key:literal => $field:ident: $type:ty = $default:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct Limits {
            $($(#[doc = $doc])+ pub $field: $type,)*
        }

        impl Default for Limits {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        impl Limits {
            /// Sets the limit that `node` names. The caller has already warned of an unknown key.
            pub(super) fn set(&mut self, node: &Node) -> Result<(), Diagnostic> {
                match node.key.as_str() {
                    $($key => self.$field = Amount::read(node)?,)*
                    _ => {}
                }
                Ok(())
            }

            /// Gives the schema of each limit by its key.
            fn properties() -> Map<String, Value> {
                let defaults = Self::default();
                Map::from_iter([$(($key.into(), property(concat!($($doc),+), defaults.$field)),)*])
            }
        }
    };
}

limits! {
    /// How large one message may be, in bytes.
    "messageBytes" => message_bytes: usize = 64 * MIB;
    /// How deeply the JSON in a message may be nested.
    "nesting" => nesting: usize = 256;
    /// How many unanswered calls one user may have. With no token, each client counts alone.
    "callsInFlight" => calls_in_flight: usize = 1024;
    /// How many HTTP sessions one user may have open.
    "sessions" => sessions: usize = 10_000;
    /// How many of one user's calls may wait for an answer or an approval.
    "questions" => questions: usize = 10_000;
    /// How many unfinished tasks one user may have.
    "tasks" => tasks: usize = 10_000;
    /// How many `perClient` processes one user may have.
    "userProcesses" => user_processes: usize = 64;
    /// How many resources one user may be subscribed to.
    "subscriptions" => subscriptions: usize = 10_000;
    /// How many tools one toolkit may list.
    "toolsPerToolkit" => tools_per_toolkit: usize = 10_000;
    /// How many notifications one toolkit may send in a second.
    "notificationsPerSecond" => notifications_per_second: u32 = 10_000;
    /// How many lines one toolkit may log in a second.
    "logLinesPerSecond" => log_lines_per_second: u32 = 10_000;
    /// The size at which a toolkit's log is rotated, in bytes.
    "logBytes" => log_bytes: u64 = 2 * MIB as u64;
    /// How many bytes may wait for a client or toolkit that is not reading.
    "backlogBytes" => backlog_bytes: usize = 64 * MIB;
    /// How many results over `maxResultBytes` are kept for one user to read in pages.
    "keptResults" => kept_results: usize = 100;
    /// How large the results that are kept for one user may be in all, in bytes.
    "keptResultBytes" => kept_result_bytes: usize = 128 * MIB;
    /// How long a result over `maxResultBytes` is kept.
    "keptResultAge" => kept_result_age: Duration = Duration::from_secs(3600);
    /// How long a script may run, not counting its waits for calls.
    "scriptTime" => script_time: Duration = Duration::from_secs(30);
    /// How much memory a script may use, in bytes.
    "scriptBytes" => script_bytes: usize = 128 * MIB;
    /// How many calls and searches one script may make.
    "scriptCalls" => script_calls: usize = 1000;
}

impl Limits {
    /// Gives the default of the limit `key` as the settings would spell it, or null if there is no
    /// such limit.
    pub fn written_default(key: &str) -> Value {
        Self::properties().get(key).map(|property| property["default"].clone()).unwrap_or_default()
    }
}

impl JsonSchema for Limits {
    fn schema_name() -> Cow<'static, str> {
        "limits".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "object",
            "properties": Self::properties(),
            "additionalProperties": false,
        })
    }
}

fn property<T: Amount>(description: &str, default: T) -> Value {
    let mut schema = T::Shape::json_schema(&mut SchemaGenerator::default());
    schema.insert("description".into(), description.trim().into());
    schema.insert("default".into(), default.written());
    schema.into()
}

/// A type that a limit can have. Every limit is above zero. A number above `u32::MAX` is read as
/// that, and a time of over ten years as ten years.
trait Amount: Sized {
    type Shape: JsonSchema;

    fn read(node: &Node) -> Result<Self, Diagnostic>;

    /// Spells the amount as a user would write it in the settings.
    fn written(self) -> Value;
}

impl Amount for usize {
    type Shape = Count;

    fn read(node: &Node) -> Result<Self, Diagnostic> {
        Ok(node.count()?.get())
    }

    fn written(self) -> Value {
        self.into()
    }
}

impl Amount for u32 {
    type Shape = Count;

    fn read(node: &Node) -> Result<Self, Diagnostic> {
        Ok(node.count()?.get().try_into().unwrap_or(Self::MAX))
    }

    fn written(self) -> Value {
        self.into()
    }
}

impl Amount for u64 {
    type Shape = Count;

    fn read(node: &Node) -> Result<Self, Diagnostic> {
        Ok(node.count()?.get() as Self)
    }

    fn written(self) -> Value {
        self.into()
    }
}

impl Amount for Duration {
    type Shape = Time;

    fn read(node: &Node) -> Result<Self, Diagnostic> {
        node.timeout()
    }

    fn written(self) -> Value {
        written_time(self).into()
    }
}
