//! How a call ended, as metrics and audit lines name it.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallOutcome {
    Ok,
    /// The result has `isError`.
    ToolError,
    /// The toolkit could not start, crashed or timed out.
    Failed,
    /// The call got a JSON-RPC error, as it does for an unknown name.
    Error,
    Cancelled,
    InputRequired,
    Task,
}

impl CallOutcome {
    /// The name of each variant, in the order of the variants.
    pub const NAMES: [&str; 7] =
        ["ok", "tool_error", "failed", "error", "cancelled", "input_required", "task"];
    /// The outcomes that `history --failed` shows, and that the dashboard counts as errors.
    pub const FAILURES: [Self; 3] = [Self::ToolError, Self::Failed, Self::Error];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}
