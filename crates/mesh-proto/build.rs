use std::error::Error;
use std::path::PathBuf;

use prost::Message;

const FILES: [&str; 3] = ["meshctl/v1/local.proto", "meshctl/v1/peer.proto", "meshctl/v1/gossip.proto"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let local = protox::compile(&FILES[..1], ["proto"])?;
    std::fs::write(PathBuf::from(std::env::var("OUT_DIR")?).join("local.bin"), local.encode_to_vec())?;
    tonic_prost_build::configure()
        .type_attribute(".", "#[derive(serde::Serialize)]")
        .field_attribute("ClaimReply.lease", "#[serde(skip)]")
        .field_attribute("Claim.targets", "#[serde(skip)]")
        .field_attribute("Claim.checkout", "#[serde(skip)]")
        .field_attribute("Claim.whole_checkout", "#[serde(skip)]")
        .field_attribute("BoardReply.shared", "#[serde(skip)]")
        .field_attribute("TimeSpent.spans", r#"#[serde(skip_serializing_if = "Vec::is_empty")]"#)
        .field_attribute("Task.started_from", r#"#[serde(skip_serializing_if = "Vec::is_empty")]"#)
        .field_attribute("Task.landing", r#"#[serde(skip_serializing_if = "Option::is_none")]"#)
        .field_attribute("Task.prerequisites", "#[serde(skip)]")
        .field_attribute("Task.targets", "#[serde(skip)]")
        .compile_fds(protox::compile(FILES, ["proto"])?)?;
    Ok(())
}
