//! What `MESH_LOG` asks to be logged, for the node and for commands alike.

use tracing_subscriber::filter::{LevelFilter, Targets};

pub const VARIABLE: &str = "MESH_LOG";
/// The prefix of this project's crates.
const OWN_CRATES: &str = "mesh";

/// The variable's value. Empty if it is not set.
pub fn setting() -> String {
    std::env::var_os(VARIABLE).unwrap_or_default().to_string_lossy().into_owned()
}

/// Logs this project's crates at `level`. Libraries stay silent, since openraft logs each heartbeat that a sleeping
/// laptop misses as an error, and the HTTP/2 library every frame.
pub fn own_crates(level: LevelFilter) -> Targets {
    Targets::new().with_target(OWN_CRATES, level)
}

/// `filter`, changed by a list of `LEVEL` and `TARGET=LEVEL`. An error quotes the item that is neither.
///
/// The library's own parser would take a misspelt level for a target, and say nothing.
pub fn apply(mut filter: Targets, setting: &str) -> Result<Targets, String> {
    for item in setting.split(',').map(str::trim).filter(|item| !item.is_empty()) {
        let (target, level) = item.split_once('=').unwrap_or((OWN_CRATES, item));
        let target = target.trim().replace('-', "_");
        let level = level.trim();
        match level.parse::<LevelFilter>() {
            Ok(parsed) if !target.is_empty() && !level.is_empty() => filter = filter.with_target(target, parsed),
            _ => return Err(format!("`{item}` is neither a level such as `debug` nor like `mesh_net=debug`")),
        }
    }
    Ok(filter)
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    use super::*;

    fn logs(setting: &str, target: &str, level: Level) -> bool {
        apply(own_crates(LevelFilter::INFO), setting).unwrap().would_enable(target, &level)
    }

    #[test]
    fn a_level_is_for_this_project_and_a_target_for_itself() {
        assert!(logs("", "mesh_node::store", Level::INFO));
        assert!(!logs("", "mesh_node::store", Level::DEBUG));
        assert!(logs("DEBUG", "mesh_net", Level::DEBUG));
        assert!(!logs("debug", "openraft", Level::ERROR));
        assert!(logs("mesh_node=warn, mesh-net = debug,", "mesh_net::links", Level::DEBUG));
        assert!(logs("mesh_net=debug", "mesh_node", Level::INFO));
        assert!(logs("warn,openraft=info", "openraft::core", Level::INFO));
        assert!(!logs("warn,openraft=info", "mesh_node", Level::INFO));
    }

    #[test]
    fn every_mistake_is_named() {
        for mistake in ["debgu", "mesh_net", "mesh_net=loud", "mesh_net=", "=debug"] {
            let error = apply(Targets::new(), &format!("info,{mistake}")).unwrap_err();
            assert!(error.starts_with(&format!("`{mistake}`")), "{error}");
        }
    }
}
