//! Programs in other languages, each with a cluster of its own. `scripts/test` installs what they need.

use std::process::Stdio;

use leveret_tests::*;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients");
const JARS: &str =
    "/usr/share/java/amqp-client.jar:/usr/share/java/slf4j-api.jar:/usr/share/java/slf4j-nop.jar";

#[tokio::test]
async fn a_celery_worker_that_holds_200_countdown_tasks_still_runs_an_immediate_one() {
    let cluster = Cluster::running().await;
    let python_on = |node: &Node| {
        let mut python = python();
        python.current_dir(HERE).env("AMQP_URL", node.url("/")).env("PYTHONWARNINGS", "ignore");
        python
    };
    // The solo pool has no child processes to leave behind.
    let worker = "-m celery --quiet --app countdowns worker --pool solo --concurrency 1 --without-mingle";
    let _worker = python_on(&cluster[0]).args(worker.split(' ')).spawn().unwrap();

    let output =
        soon("the immediate task", python_on(&cluster[1]).arg("countdowns.py").output()).await.unwrap();

    assert_eq!(output.stdout, b"NOW\n", "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(cluster[2].client().await.depth("celery").await, 0, "the worker holds every countdown task");
}

#[tokio::test]
async fn a_java_program_carries_on_when_its_node_is_killed_and_loses_no_confirmed_message() {
    let cluster = Cluster::running().await;
    let mut java = Command::new("java");
    java.current_dir(HERE).args(["-XX:TieredStopAtLevel=1", "--class-path", JARS, "Survivor.java"]);
    java.args(cluster.iter().map(|node| node.amqp_addr().to_string()));
    let mut program = java.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(program.stdout.take().unwrap()).lines();
    let mut next_line = async |what| soon(what, lines.next_line()).await.unwrap().expect(what);

    let first = next_line("confirms and returns").await;
    let is_at_work = |line: &str, node: &Node| line == format!("at work on port {}", node.amqp_addr().port());
    cluster.iter().find(|node| is_at_work(&first, node)).expect(&first).kill();

    let second = next_line("confirms and returns after the recovery").await;
    assert!(second != first && cluster.iter().any(|node| is_at_work(&second, node)), "{second}");
    assert_eq!(
        next_line("every confirmed message").await,
        "all arrived: 0 early, 0 nacked, 0 wrongly returned"
    );
    assert!(soon("the program to end", program.wait()).await.unwrap().success());
}
