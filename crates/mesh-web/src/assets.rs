//! The files of the page.

macro_rules! embedded {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embedded![
    "index.html",
    "icon.svg",
    "style.css",
    "main.js",
    "dom.js",
    "words.js",
    "health.js",
    "lists.js",
    "tree.js",
    "timeline.js",
    "keys.js",
    "feed.js",
    "parts.js",
    "claims.js",
    "conflicts.js",
    "report.js",
    "tasks.js"
];

/// The media type and the content of the file called `name`.
pub fn find(name: &str) -> Option<(&'static str, &'static str)> {
    let name = if name.is_empty() { "index.html" } else { name };
    let (_, content) = FILES.iter().find(|(known, _)| *known == name)?;
    let media_type = match name.rsplit_once('.')?.1 {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Some((media_type, content))
}
