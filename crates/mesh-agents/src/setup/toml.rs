//! The MCP server in Codex's `config.toml`.

use mesh_client::MCP_SERVER_VARIABLES;
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, value};

use super::{SERVER_NAME, is_meshctl, name_is_taken};

const SERVERS: &str = "mcp_servers";

/// The text with the server in it or out of it; empty if nothing else is left.
pub fn with_server(text: &str, remove: bool) -> Result<String, String> {
    let mut document: DocumentMut = text.parse().map_err(|error: toml_edit::TomlError| {
        let line = text[..error.span().map_or(0, |span| span.start)].matches('\n').count() + 1;
        format!("it is not TOML: {} on line {line}", error.message())
    })?;
    let mut unwritten = Table::new();
    unwritten.set_implicit(true);
    let servers = document.entry(SERVERS).or_insert(Item::Table(unwritten));
    let servers = servers.as_table_like_mut().ok_or_else(|| format!("`{SERVERS}` is not a table"))?;
    // What stood above a removed table is the user's.
    let mut comments = String::new();
    if remove && servers.get(SERVER_NAME).is_some_and(is_ours) {
        let removed = servers.remove(SERVER_NAME);
        let above = removed.as_ref().and_then(|table| table.as_table()?.decor().prefix()?.as_str());
        comments = above.unwrap_or_default().trim_end().to_owned();
    } else if !remove && !servers.iter().any(|(_, server)| is_ours(server)) {
        add(servers)?;
    } else {
        return Ok(text.to_owned());
    }
    if !comments.is_empty() {
        document.set_trailing(format!("{comments}\n{}", document.trailing().as_str().unwrap_or_default()));
    }
    // toml_edit ends its lines with LF.
    let edited = document.to_string();
    Ok(if text.contains("\r\n") { edited.replace("\r\n", "\n").replace('\n', "\r\n") } else { edited })
}

fn is_ours(server: &Item) -> bool {
    is_meshctl(server.get("command").and_then(Item::as_str))
}

fn add(servers: &mut dyn TableLike) -> Result<(), String> {
    if servers.contains_key(SERVER_NAME) {
        return Err(name_is_taken());
    }
    let mut server = Table::new();
    server["command"] = value("meshctl");
    server["args"] = value(Array::from_iter(["mcp"]));
    server["env_vars"] = value(Array::from_iter(MCP_SERVER_VARIABLES));
    servers.insert(SERVER_NAME, Item::Table(server));
    Ok(())
}
