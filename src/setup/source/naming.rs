//! Short names for toolkits, since a toolkit's name is the prefix of each of its tools' names.

use url::{Host, Url};

/// Words that nearly every server has in its name.
const FILLER: [&str; 2] = ["mcp", "server"];

/// Gives `time` for `mcp-server-time`, and `owner` for `@owner/mcp` or `com.owner/mcp`.
pub fn of_package(package: &str) -> String {
    let (owner, own) = package.rsplit_once('/').unwrap_or(("", package));
    let owner = owner.rsplit('.').next().unwrap_or_default();
    let mut names = [own, owner].into_iter().map(distinctive_words);
    names.find(|name| !name.is_empty()).unwrap_or(own.into())
}

pub fn of_address(address: &str) -> String {
    match Url::parse(address).ok().as_ref().and_then(Url::host) {
        Some(Host::Domain(domain)) if domain != "localhost" => {
            // The top-level domain says nothing of the server, and nor does the `co` of
            // `example.co.uk`.
            let mut labels = domain.rsplit('.').skip(usize::from(domain.contains('.')));
            let telling = labels.find(|it| it.len() > 2 && !["com", "org"].contains(it));
            telling.unwrap_or("remote").into()
        }
        Some(Host::Ipv4(address)) if !address.is_loopback() => "remote".into(),
        _ => "local".into(),
    }
}

fn distinctive_words(text: &str) -> String {
    let lower = text.to_lowercase();
    let words = lower.split(|c: char| !c.is_ascii_alphanumeric());
    words.filter(|word| !word.is_empty() && !FILLER.contains(word)).collect::<Vec<_>>().join("-")
}
