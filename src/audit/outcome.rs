//! How a call ended, as metrics and audit lines name it.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallOutcome {
    Ok,
    /// The result has `isError`.
    ToolError,
    /// The toolkit could not start, crashed or timed out.
    Failed,
    /// A JSON-RPC error, such as for an unknown name.
    Error,
    Cancelled,
    InputRequired,
    Task,
}

impl CallOutcome {
    /// In the order of the variants.
    pub const NAMES: [&str; 7] =
        ["ok", "tool_error", "failed", "error", "cancelled", "input_required", "task"];
    /// What `history --failed` shows, and the dashboard counts as errors.
    pub const FAILURES: [Self; 3] = [Self::ToolError, Self::Failed, Self::Error];
}
