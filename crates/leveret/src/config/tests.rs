use std::fs;

use clap::{Args, Command, FromArgMatches};

use super::*;

const SECRET: (&str, &str) = ("LEVERET_CLUSTER_SECRET", "hunter2");

fn serve(line: &str, variables: &[(&str, &str)], file: &[u8]) -> anyhow::Result<Settings> {
    let toml = tempfile::NamedTempFile::new()?;
    fs::write(&toml, file)?;
    let command = Flags::augment_args(Command::new("serve").no_binary_name(true));
    let flags = Flags::from_arg_matches(&command.try_get_matches_from(line.split_whitespace())?)?;
    let variable = |name: &str| match name {
        "LEVERET_CONFIG" => Some(toml.path().into()),
        _ => variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.into()),
    };
    Ok(resolve(flags, &variable)?)
}

#[track_caller]
fn assert_refused(outcome: anyhow::Result<Settings>, phrase: &str) {
    let message = format!("{:#}", outcome.unwrap_err());
    assert!(message.contains(phrase), "{message}");
    assert!(!message.contains(SECRET.1), "{message}");
}

#[test]
fn with_no_settings_a_lone_node_listens_on_loopback() {
    let settings = serve("", &[], b"").unwrap();
    assert_eq!((&*settings.amqp_addr, &*settings.http_addr), ("127.0.0.1:5672", "127.0.0.1:15672"));
    assert_eq!((settings.node_id, settings.shards, settings.cluster_addr), (1, 8, None));
    assert_eq!(settings.data_dir, PathBuf::from("./leveret-data"));
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let variables = [("LEVERET_NODE_ID", "2"), ("LEVERET_SHARDS", "2"), ("LEVERET_WORKERS", "")];
    let settings = serve("--node-id 1", &variables, b"node-id = 3\nshards = 3\nworkers = 3").unwrap();
    assert_eq!((settings.node_id, settings.shards, settings.workers), (1, 2, 3));
}

#[test]
fn a_node_listens_where_its_peers_expect_it_unless_told_otherwise() {
    let line = "--node-id 2 --peers 1=mq1:7000,2=mq2:7000,3=[::1]:7000";
    assert_eq!(serve(line, &[SECRET], b"").unwrap().cluster_addr.unwrap(), "mq2:7000");
    let settings = serve(line, &[SECRET], b"cluster-addr = '0.0.0.0:7000'").unwrap();
    assert_eq!(settings.cluster_addr.unwrap(), "0.0.0.0:7000");
}

#[test]
fn the_sample_file_describes_a_cluster_node() {
    let file = include_bytes!("../../../../deploy/leveret.toml");
    let settings = serve("", &[("LEVERET_CLUSTER_SECRET", "hunter2")], file).unwrap();
    assert_eq!((settings.node_id, settings.peers.len()), (1, 3));
}

#[test]
fn a_file_saved_on_windows_works() {
    let file = "\u{feff}peers = [\r\n'1=a:1',\r\n'2=b:1']\r\ncluster-secret = 'hunter2'\r\n";
    let settings = serve("", &[], file.as_bytes()).unwrap();
    assert_eq!(settings.peers, BTreeMap::from([(1, "a:1".into()), (2, "b:1".into())]));
    assert_eq!(settings.cluster_secret.unwrap().expose(), "hunter2");
}

#[test]
fn a_file_in_utf_16_is_named_as_such() {
    for text in ["\u{feff}shards = 3", "shards = 3"] {
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            assert_refused(
                serve("", &[], &text.encode_utf16().flat_map(order).collect::<Vec<_>>()),
                "UTF-16",
            );
        }
    }
}

#[test]
fn the_secret_is_needed_by_a_cluster_is_no_flag_and_is_never_shown() {
    assert_refused(serve("--peers 1=a:1,2=b:1", &[], b""), "LEVERET_CLUSTER_SECRET");
    assert_refused(serve("--cluster-secret hunter2", &[], b""), "unexpected argument");
    assert_refused(serve("", &[], b"shards = 1\ncluster-secret = hunter2"), "line 2");
    assert!(!format!("{:?}", serve("", &[SECRET], b"").unwrap()).contains(SECRET.1));
}

#[test]
fn a_mistake_is_named_with_where_it_was_made() {
    for (line, phrase) in [
        ("--node-id 3 --peers 1=a:1,2=b:1", "node-id is 3, but peers lists only [1, 2]"),
        ("--peers 1=a:1,1=b:1", "--peers: node 1 is listed twice"),
        ("--peers 1=a:1,2=A:1", "nodes 1 and 2 both have the address a:1"),
        ("--peers a:1", "is not ID=HOST:PORT"),
        ("--amqp-addr 5672", "--amqp-addr: \"5672\" is not HOST:PORT"),
        ("--amqp-addr amqp://a:1", "is not HOST:PORT"),
        ("--http-addr 127.0.0.1:5672", "amqp-addr and http-addr are both 127.0.0.1:5672"),
        ("--config /no/such.toml", "cannot read \"/no/such.toml\""),
    ] {
        assert_refused(serve(line, &[SECRET], b""), phrase);
    }
    assert_refused(serve("", &[("LEVERET_SHARDS", "0")], b""), "LEVERET_SHARDS: \"0\" is not");
    assert_refused(serve("", &[], b"node_id = 1"), "unknown key \"node_id\"; the keys are data-dir, node-id");
    assert_refused(serve("", &[], b"shards = true"), "gives shards neither");
    assert_refused(serve("", &[], b"workers = -1"), "workers in ");
}
