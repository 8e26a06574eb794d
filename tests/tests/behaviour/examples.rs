//! The programs in `examples/`, run by the interpreter in `LEVERET_PYTHON`, which needs pika.

use std::path::Path;
use std::time::Instant;

use leveret_tests::*;

async fn output_of(example: &str, vhost: &Vhost) -> Vec<String> {
    let mut python = python();
    python.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples").join(example));
    let output = soon(example, python.env("AMQP_URL", vhost.url(0)).output()).await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(String::from).collect()
}

#[tokio::test]
async fn an_unpaid_order_closes_and_a_paid_one_cancels_its_time_out() {
    let vhost = Vhost::create().await;
    let began = Instant::now();
    assert_eq!(output_of("unpaid_order.py", &vhost).await, ["order-2 is unpaid: closed"]);
    assert!(began.elapsed() >= millis(2_000));
    vhost.client(1).await.consume("unpaid").await.assert_quiet().await;
}

#[tokio::test]
async fn the_worker_leaves_a_bad_job_in_its_dead_letter_queue() {
    let vhost = Vhost::create().await;
    assert_eq!(
        output_of("worker.py", &vhost).await,
        [
            "4 squared is 16",
            "five is not a number: rejected",
            "6 squared is 36",
            "five is in jobs.failed: rejected from jobs"
        ]
    );
}
