//! What a client's tool is about to do, or has done. The clients name their tools differently, and their inputs alike.

use serde_json::Value;

use super::{cwd, text};
use crate::hook::event::Kind;
use crate::shell;
use crate::tool::{Change, Replacement, ToolCall, Write, patch};

/// One client's names for its tools.
pub struct Tools {
    pub editors: &'static [&'static str],
    /// The fields in which those name their file. The first that is given counts.
    pub path_fields: &'static [&'static str],
    pub shell: &'static str,
}

impl Tools {
    /// Fails for an edit whose paths cannot be found.
    pub fn before(&self, input: &Value) -> Result<Kind, String> {
        let tool = text(input, "tool_name");
        let arguments = &input["tool_input"];
        let call = if tool == self.shell {
            command(input)
        } else if is_claim(tool) {
            let paths = arguments["paths"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let folder = cwd(input).join(text(arguments, "cwd"));
            ToolCall { claims: paths.map(|path| (folder.clone(), path.to_owned())).collect(), ..ToolCall::default() }
        } else {
            ToolCall::writing(self.edits(tool, arguments)?)
        };
        Ok(Kind::BeforeTool { tool: tool.into(), call })
    }

    pub fn after(&self, input: &Value) -> Kind {
        let tool = text(input, "tool_name");
        let call = match tool == self.shell {
            true => ToolCall { writes: Vec::new(), wipes: Vec::new(), ..command(input) },
            false => ToolCall::writing(self.edits(tool, &input["tool_input"]).unwrap_or_default()),
        };
        Kind::AfterTool { call }
    }

    fn edits(&self, tool: &str, arguments: &Value) -> Result<Vec<Write>, String> {
        if !self.editors.contains(&tool) {
            return Ok(Vec::new());
        }
        if tool == "apply_patch" {
            let writes = patch::writes(text(arguments, "command"));
            return if writes.is_empty() { Err("the patch names no file".into()) } else { Ok(writes) };
        }
        let path = self.path_fields.iter().map(|field| text(arguments, field)).find(|path| !path.is_empty());
        let path =
            path.ok_or_else(|| format!("the input of {tool} has no {}", self.path_fields.first().unwrap_or(&"path")))?;
        Ok(vec![Write::new(path, if tool == "Delete" { Change::Delete } else { change(arguments) })])
    }
}

fn change(arguments: &Value) -> Change {
    if let Some(content) = arguments["content"].as_str().or(arguments["contents"].as_str()) {
        return Change::Content(content.to_owned());
    }
    let replacement = |edit: &Value| {
        let is_everywhere = edit["replace_all"] == true || edit["allow_multiple"] == true;
        Some(Replacement {
            old: edit["old_string"].as_str()?.into(),
            new: edit["new_string"].as_str()?.into(),
            is_everywhere,
        })
    };
    let edits = arguments["edits"].as_array().map_or(std::slice::from_ref(arguments), Vec::as_slice);
    edits.iter().map(replacement).collect::<Option<_>>().map_or(Change::Unknown, Change::Replace)
}

fn command(input: &Value) -> ToolCall {
    let arguments = &input["tool_input"];
    let folders = ["workdir", "dir_path", "working_directory", "cwd"].map(|field| text(arguments, field));
    let folder = cwd(input).join(folders.into_iter().find(|folder| !folder.is_empty()).unwrap_or_default());

    // Gemini CLI gives a call no id, so its text has to do.
    let ids = [text(input, "tool_use_id"), text(arguments, "command"), "command"];
    let command_id = ids.into_iter().find(|id| !id.is_empty()).map(str::to_owned);
    ToolCall { command_id, ..shell::read(text(arguments, "command"), &folder) }
}

/// Whether it is the `claim` tool of meshctl's MCP server.
fn is_claim(tool: &str) -> bool {
    matches!(tool, "mcp__mesh__claim" | "mcp_mesh_claim")
}
