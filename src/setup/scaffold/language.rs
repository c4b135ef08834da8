//! The templates of each language.

use serde::Deserialize;

use crate::harness::file_names::TOOLKIT_FILE;

/// This text stands for the toolkit's name in the templates.
const PLACEHOLDER: &str = "toolkit-name";

/// A file's name in the toolkit, and its content.
type Template = (&'static str, &'static str);

const COMMON: &[Template] = &[
    (TOOLKIT_FILE, include_str!("templates/toolkit.json")),
    (".env.example", include_str!("templates/env.example")),
    ("README.md", include_str!("templates/README.md")),
];
const PYTHON: &[Template] = &[
    ("server.py", include_str!("templates/python/server.py")),
    ("test_server.py", include_str!("templates/python/test_server.py")),
    ("pyproject.toml", include_str!("templates/python/pyproject.toml")),
    (".gitignore", include_str!("templates/python/gitignore")),
];
const NODE: &[Template] = &[
    ("index.js", include_str!("templates/node/index.js")),
    ("server.test.js", include_str!("templates/node/server.test.js")),
    ("package.json", include_str!("templates/node/package.json")),
    (".gitignore", include_str!("templates/node/gitignore")),
];
const TYPESCRIPT: &[Template] = &[
    ("src/index.ts", include_str!("templates/typescript/src/index.ts")),
    ("server.test.js", include_str!("templates/node/server.test.js")),
    ("package.json", include_str!("templates/typescript/package.json")),
    ("tsconfig.json", include_str!("templates/typescript/tsconfig.json")),
    (".gitignore", include_str!("templates/node/gitignore")),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    Python,
    Node,
    TypeScript,
}

impl Language {
    /// Gives the command that runs the template's test, in the toolkit's folder.
    pub fn test_command(self) -> &'static str {
        match self {
            Self::Python => "uv run pytest",
            Self::Node | Self::TypeScript => "npm install && npm test",
        }
    }

    /// Fills in `template` for a toolkit called `name`.
    pub(super) fn fill(self, template: &str, name: &str) -> String {
        template.replace("test-command", self.test_command()).replace(PLACEHOLDER, name)
    }

    pub(super) fn templates(self) -> impl Iterator<Item = &'static Template> {
        let own = match self {
            Self::Python => PYTHON,
            Self::Node => NODE,
            Self::TypeScript => TYPESCRIPT,
        };
        own.iter().chain(COMMON)
    }
}
