//! The clients that kitbag knows.

use clap::ValueEnum;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Client {
    #[value(alias = "claude")]
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    #[value(aliases = ["vs-code", "code"])]
    Vscode,
    #[value(alias = "devin")]
    Windsurf,
    #[value(alias = "gemini-cli")]
    Gemini,
    Zed,
    Codex,
    Opencode,
    #[value(alias = "copilot-cli")]
    Copilot,
    Cline,
}

impl Client {
    pub fn all() -> impl Iterator<Item = Self> {
        Self::value_variants().iter().copied()
    }

    /// The client's name on the command line.
    pub fn id(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::ClaudeCode => "Claude Code",
            Self::ClaudeDesktop => "Claude Desktop",
            Self::Cursor => "Cursor",
            Self::Vscode => "VS Code",
            Self::Windsurf => "Windsurf",
            Self::Gemini => "Gemini CLI",
            Self::Zed => "Zed",
            Self::Codex => "Codex",
            Self::Opencode => "opencode",
            Self::Copilot => "Copilot CLI",
            Self::Cline => "Cline",
        }
    }

    /// Whether the client is known to show the form of an elicitation.
    pub fn shows_forms(self) -> bool {
        matches!(self, Self::ClaudeCode | Self::Codex | Self::Cursor | Self::Vscode)
    }

    /// Whether the client is known to list tools again after `notifications/tools/list_changed`.
    pub fn follows_list_changes(self) -> bool {
        matches!(self, Self::ClaudeCode | Self::Vscode | Self::Gemini | Self::Zed | Self::Opencode)
    }
}
