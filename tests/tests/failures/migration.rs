//! `leveret migrate`, between two nodes that know nothing of each other.

use std::process::Stdio;
use std::time::Instant;

use lapin::options::QueueDeclareOptions;
use lapin::types::FieldTable;
use leveret_tests::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::process::{Child, Command};

struct Brokers {
    nodes: Cluster,
    source: Client,
    target: Client,
}

impl Brokers {
    async fn running() -> Self {
        let nodes = Cluster::unconfigured(2).await;
        nodes.start().await;
        Self { source: nodes[0].client().await, target: nodes[1].client().await, nodes }
    }

    fn both(&self) -> [&Client; 2] {
        [&self.source, &self.target]
    }

    async fn queue(&self, name: &str, arguments: FieldTable) {
        for client in self.both() {
            client.queue_with(name, arguments.clone()).await;
        }
    }

    fn migrate(&self, flags: &[&str]) -> Migration {
        let [from, to] = [0, 1].map(|index| format!("amqp://guest:guest@{}", self.nodes[index].amqp_addr()));
        self.migrate_between(&from, &to, flags)
    }

    fn migrate_between(&self, from: &str, to: &str, flags: &[&str]) -> Migration {
        let [from_api, to_api] = [0, 1].map(|index| format!("http://{}", self.nodes[index].http_addr()));
        let mut command = Command::new(&*BINARY);
        command.args(["migrate", "--from", from, "--to", to, "--from-api", &from_api, "--to-api", &to_api]);
        command.args(flags).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        Migration(command.spawn().unwrap())
    }
}

struct Migration(Child);

impl Migration {
    fn interrupt(&self) {
        kill(Pid::from_raw(self.0.id().unwrap().cast_signed()), Signal::SIGINT).unwrap();
    }

    async fn succeeds(self, saying: &str) -> String {
        self.ends(true, saying).await
    }

    async fn fails(self, saying: &str) -> String {
        self.ends(false, saying).await
    }

    async fn ends(self, well: bool, saying: &str) -> String {
        let output = soon("the migration to end", self.0.wait_with_output()).await.unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.success(), well, "{text}");
        assert!(text.contains(saying), "no {saying:?} in:\n{text}");
        text
    }
}

fn dead_letters_to(queue: &str) -> FieldTable {
    table! { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue }
}

fn delay_to(queue: &str, millis: u64) -> FieldTable {
    table! { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue, "x-message-ttl": millis }
}

#[tokio::test]
async fn the_backlog_of_every_vhost_moves_in_order_but_not_in_a_dry_run() {
    let brokers = Brokers::running().await;
    brokers.queue("jobs", table! { "x-queue-type": "quorum" }).await;
    brokers.source.publish_all("", "jobs", numbered(0..5_000)).await;
    let mut shops = Vec::new();
    for node in brokers.nodes.iter() {
        assert_eq!(http::as_guest("PUT", node, "/api/vhosts/shop").await.status, 201);
        let client = Client::connect(&node.url("shop")).await;
        client.queue("orders").await;
        shops.push(client);
    }
    let body = "large ".repeat(100_000);
    let headers = table! { "nested": { "list": [1, 2.5, null] }, "x-delay": 60_000 };
    let order =
        message(body.clone()).headers(headers).with(|it| it.with_user_id("guest".into()).with_priority(3));
    shops[0].publish_all("", "orders", [order.clone(), message("")]).await;
    let original = shops[0].get("orders").await.unwrap();
    original.requeue().await;
    shops[0].await_depth("orders", 2).await;

    brokers.migrate(&["--dry-run"]).succeeds("would move 5002 in all").await;
    assert_eq!(brokers.target.depth("jobs").await, 0);
    brokers.migrate(&["--except", "^jobs$"]).succeeds("moved 2 in all").await;
    brokers.migrate(&[]).succeeds("moved 5000 in all").await;

    assert_eq!(brokers.source.depth("jobs").await, 0);
    assert_eq!(brokers.target.depth("jobs").await, 5_000);
    assert_eq!(brokers.target.consume("jobs").await.take(5_000).await, numbered(0..5_000));
    let moved = shops[1].get("orders").await.unwrap();
    assert_eq!((moved.text(), &moved.properties), (body.as_str(), &original.properties));
    assert_eq!(shops[1].drain("orders").await, [""]);
}

#[tokio::test]
async fn a_message_reaches_only_its_own_queue_and_keeps_its_exchange_where_that_allows() {
    let brokers = Brokers::running().await;
    for client in brokers.both() {
        client.exchange("shop", "topic").await;
        client.bound_queue("orders", "shop", "order.*").await;
        client.bound_queue("audit", "shop", "*.paid").await;
    }
    brokers.target.bound_queue("newcomer", "shop", "*.sent").await;
    for key in ["order.new", "order.paid", "order.sent"] {
        brokers.source.publish("shop", key, key).await;
    }
    brokers.source.publish("", "orders", message("copied").headers(table! { "CC": ["audit"] })).await;

    brokers.migrate(&[]).succeeds("moved 6 in all").await;

    assert_eq!(brokers.target.drain("audit").await, ["order.paid", "copied"]);
    assert_eq!(brokers.target.depth("newcomer").await, 0);
    assert_eq!(brokers.target.depth("orders").await, 4);
    let orders = brokers.target.consume("orders").await.hold(4).await;
    let addresses: Vec<_> = orders.iter().map(|it| (it.exchange.as_str(), it.routing_key.as_str())).collect();
    let private = "leveret.migrated.orders";
    assert_eq!(
        addresses,
        [("shop", "order.new"), (private, "order.paid"), (private, "order.sent"), (private, "orders")]
    );
    assert_eq!(orders[3].header("CC"), json!(["audit"]));
}

#[tokio::test]
async fn what_the_target_has_no_queue_or_no_room_for_stays_at_the_source() {
    let brokers = Brokers::running().await;
    let auto_delete = QueueDeclareOptions { auto_delete: true, ..Default::default() };
    for name in ["missing", "refusing", "dropping"] {
        brokers.source.try_queue(name, auto_delete, table! {}).await.unwrap();
        brokers.source.publish_all("", name, numbered(0..10)).await;
    }
    brokers.target.queue_with("refusing", table! { "x-max-length": 4, "x-overflow": "reject-publish" }).await;
    brokers.target.queue_with("dropping", table! { "x-max-length": 4 }).await;

    let said = brokers.migrate(&[]).fails("unfinished queues: 3").await;

    for reason in ["10: the target has no such queue", "6: the target refused", "10: the target's limit of 4"]
    {
        assert!(said.contains(reason), "{said}");
    }
    assert_eq!(brokers.target.drain("refusing").await, numbered(0..4));
    assert_eq!(brokers.source.drain("refusing").await, numbered(4..10));
    assert_eq!(brokers.source.drain("missing").await, numbered(0..10));
    assert_eq!(brokers.source.drain("dropping").await, numbered(0..10));
}

#[tokio::test]
async fn timers_stay_and_are_forwarded_once_when_they_fall_due() {
    let brokers = Brokers::running().await;
    brokers.queue("due", table! {}).await;
    brokers.queue("by-queue", delay_to("due", 4_000)).await;
    brokers.queue("by-message", dead_letters_to("due")).await;
    let began = Instant::now();
    brokers.source.publish("", "by-queue", "first").await;
    brokers.source.publish("", "by-message", message("second").expiring(4_500)).await;

    let following = brokers.migrate(&["--follow"]);
    let mut due = brokers.target.consume("due").await;
    assert_eq!(due.take(1).await, ["first"]);
    assert!(began.elapsed() >= millis(4_000));
    let second = due.next().await;
    assert!(began.elapsed() >= millis(4_500));
    assert_eq!((second.text(), second.header("x-first-death-queue")), ("second", json!("by-message")));
    due.assert_quiet().await;
    following.interrupt();
    following.succeeds("\"due\" in \"/\": moved").await;
}

#[tokio::test]
async fn a_work_queue_that_looks_like_a_delay_queue_moves_when_asked() {
    let brokers = Brokers::running().await;
    brokers.queue("jobs", delay_to("failed", 3_600_000)).await;
    brokers.source.publish_all("", "jobs", numbered(0..3)).await;

    brokers.migrate(&[]).succeeds("--restart-ttl '^jobs$'").await;
    let mut worker = brokers.target.consume("jobs").await;
    brokers.migrate(&[]).fails("but has consumers").await;
    brokers.migrate(&["--restart-ttl", "^jobs$"]).succeeds("moved 3 in all").await;

    assert_eq!(worker.take(3).await, numbered(0..3));
}

#[tokio::test]
async fn an_interrupted_migration_resumes_with_nothing_lost_repeated_or_redelivered() {
    const ALL: usize = 40_000;
    let brokers = Brokers::running().await;
    // A delivery that is handed back even once would be parked.
    brokers.queue("jobs", table! { "x-queue-type": "quorum", "x-delivery-limit": 0 }).await;
    brokers.source.publish_all("", "jobs", numbered(0..ALL)).await;

    let mut worker = brokers.target.consume("jobs").await;
    let migration = brokers.migrate(&[]);
    assert_eq!(worker.take(2).await, numbered(0..2));
    migration.interrupt();
    migration.fails("interrupted").await;
    brokers.migrate(&[]).succeeds("\"jobs\" in \"/\": moved").await;

    assert_eq!(worker.take(ALL - 2).await, numbered(2..ALL));
    worker.assert_quiet().await;
}

#[tokio::test]
async fn a_loop_a_wrong_password_and_a_queue_in_use_each_stop_it_with_their_reason() {
    let brokers = Brokers::running().await;
    brokers.queue("jobs", table! {}).await;
    brokers.source.publish("", "jobs", "job").await;
    let (source, target) = (brokers.nodes[0].url("/"), brokers.nodes[1].url("/"));

    let alias = source.replace("127.0.0.1", "localhost");
    brokers.migrate_between(&source, &alias, &[]).fails("the same broker").await;
    let wrong = target.replace(":guest@", ":hunter2@");
    let said = brokers.migrate_between(&source, &wrong, &[]).fails("refused the login").await;
    assert!(!said.contains("hunter2"), "{said}");
    let mut worker = brokers.source.consume("jobs").await;
    let _held = worker.next().await;
    brokers.migrate(&[]).fails("it has consumers at the source").await;
}
