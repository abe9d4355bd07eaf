//! Edits to JSON settings that keep the file's comments, order, indentation and line ends.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode};
use serde_json::{Value, json};

use super::{Hooks, SERVER_NAME, is_meshctl, name_is_taken};
use crate::AgentClient;

/// JSON, with the comments and trailing commas that editors allow in settings.
const DIALECT: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

type Outcome<T> = Result<T, String>;

/// Succeeds, and prints nothing that blocks, where meshctl is missing or too old to have the command.
fn command_for(client: AgentClient) -> String {
    let otherwise = if client == AgentClient::Cursor { "echo '{}'" } else { "cat >/dev/null" };
    format!("command -v meshctl >/dev/null && meshctl hook {} || {otherwise}", client.name())
}

pub fn with_hooks(text: &str, hooks: &Hooks, client: AgentClient, remove: bool) -> Outcome<String> {
    let command = command_for(client);
    let bare = format!("meshctl hook {}", client.name());
    edit(text, |top| {
        // A bare command, as a person would have written it, may cover only some tools and is not safe to commit.
        let had_ours = remove_handlers(top, hooks, &|found| found == bare || (remove && found == command))?;
        if remove {
            if had_ours && !hooks.is_grouped && top.properties().len() == 1 {
                property(top, "version")?.into_iter().for_each(CstObjectProp::remove);
            }
            return Ok(());
        }
        if !hooks.is_grouped && property(top, "version")?.is_none() {
            top.insert(0, "version", 1.into());
        }
        let events = object(top, "hooks")?;
        for event in hooks.events {
            property(&events, event)?;
            let list = events.array_value_or_create(event).ok_or_else(|| format!("`hooks.{event}` is not a list"))?;
            if !handlers(&list, hooks).iter().any(|handler| command_of(handler).as_ref() == Some(&command)) {
                let handler = (hooks.handler)(event, &command);
                list.append(input(&if hooks.is_grouped { json!({ "hooks": [handler] }) } else { handler }));
            }
        }
        Ok(())
    })
}

/// Removes each handler that `is_ours`, and whatever held nothing else. Returns whether there was one.
fn remove_handlers(top: &CstObject, hooks: &Hooks, is_ours: &dyn Fn(&str) -> bool) -> Outcome<bool> {
    let Some(all) = property(top, "hooks")? else { return Ok(false) };
    let Some(events) = all.object_value() else { return Ok(false) };
    let take_from = |list: &CstArray| {
        let mut ours = list.elements();
        ours.retain(|handler| command_of(handler).is_some_and(|command| is_ours(&command)));
        let has_any = !ours.is_empty();
        ours.into_iter().for_each(CstNode::remove);
        has_any
    };
    let mut had_ours = false;
    for (event, list) in events.properties().into_iter().filter_map(|event| Some((event.clone(), event.array_value()?)))
    {
        let mut has_changed = take_from(&list);
        for group in list.elements().into_iter().filter(|_| hooks.is_grouped) {
            if let Some(members) = members(&group).filter(take_from) {
                has_changed = true;
                if members.elements().is_empty() {
                    group.remove();
                }
            }
        }
        if has_changed && list.elements().is_empty() {
            event.remove();
        }
        had_ours |= has_changed;
    }
    if had_ours && events.properties().is_empty() {
        all.remove();
    }
    Ok(had_ours)
}

fn handlers(list: &CstArray, hooks: &Hooks) -> Vec<CstNode> {
    match hooks.is_grouped {
        true => list.elements().iter().filter_map(members).flat_map(|members| members.elements()).collect(),
        false => list.elements(),
    }
}

fn members(group: &CstNode) -> Option<CstArray> {
    group.as_object()?.array_value("hooks")
}

fn command_of(entry: &CstNode) -> Option<String> {
    entry.as_object()?.get("command")?.value()?.as_string_lit()?.decoded_value().ok()
}

/// An entry that already runs meshctl stays as its user wrote it.
pub fn with_server(text: &str, entry: &Value, remove: bool) -> Outcome<String> {
    let is_ours = |server: &CstObjectProp| is_meshctl(server.value().as_ref().and_then(command_of).as_deref());
    edit(text, |top| {
        if remove {
            let Some(all) = property(top, "mcpServers")? else { return Ok(()) };
            let Some(servers) = all.object_value() else { return Ok(()) };
            if let Some(ours) = property(&servers, SERVER_NAME)?.filter(is_ours) {
                ours.remove();
                if servers.properties().is_empty() {
                    all.remove();
                }
            }
            return Ok(());
        }
        let servers = object(top, "mcpServers")?;
        if !servers.properties().iter().any(is_ours) {
            if property(&servers, SERVER_NAME)?.is_some() {
                return Err(name_is_taken());
            }
            servers.append(SERVER_NAME, input(entry));
        }
        Ok(())
    })
}

pub fn turns_hooks_off(text: &str) -> bool {
    let settings = CstRootNode::parse(text, &DIALECT).ok().and_then(|root| root.to_serde_value()).unwrap_or_default();
    settings["disableAllHooks"] == true || settings["hooksConfig"]["enabled"] == false
}

/// The text after `change`; empty if that took out all that there was.
fn edit(text: &str, change: impl FnOnce(&CstObject) -> Outcome<()>) -> Outcome<String> {
    let source = if text.trim().is_empty() { "{}\n" } else { text };
    let root = CstRootNode::parse(source, &DIALECT).map_err(|error| format!("it is not JSON: {error}"))?;
    let top = root.object_value_or_create().ok_or("it does not hold a JSON object")?;
    let before = root.to_string();
    change(&top)?;
    Ok(match root.to_string() {
        after if after == before => text.to_owned(),
        after if after.split_whitespace().collect::<String>() == "{}" => String::new(),
        after => after,
    })
}

/// A client reads only the last of two keys of one name, so an edit to the first would do nothing.
fn property(parent: &CstObject, name: &str) -> Outcome<Option<CstObjectProp>> {
    let mut named = parent.properties().into_iter().filter(|found| found.decoded_name().as_deref() == Some(name));
    match (named.next(), named.next()) {
        (_, Some(_)) => Err(format!("it has the key `{name}` twice")),
        (only, None) => Ok(only),
    }
}

fn object(parent: &CstObject, name: &str) -> Outcome<CstObject> {
    property(parent, name)?;
    parent.object_value_or_create(name).ok_or_else(|| format!("`{name}` is not an object"))
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(name, value)| (name.clone(), input(value))).collect())
        }
    }
}
