use lapin::options::BasicConsumeOptions;
use leveret_tests::*;

const DIRECT_REPLY_TO: &str = "amq.rabbitmq.reply-to";

fn request(body: &str, reply_to: &str) -> Message {
    message(body)
        .with(|properties| properties.with_reply_to(reply_to.into()).with_correlation_id(body.into()))
}

/// Answers `count` requests with their bodies in upper case.
async fn serve(server: &Client, count: usize) {
    for request in server.consume("shout").await.hold(count).await {
        let reply_to = request.properties.reply_to().clone().unwrap();
        let id = request.properties.correlation_id().clone().unwrap();
        let reply =
            message(request.text().to_uppercase()).with(|properties| properties.with_correlation_id(id));
        server.publish("", reply_to.as_str(), reply).await;
        request.ack().await;
    }
}

async fn assert_answered(replies: &mut Inbox, question: &str) {
    let reply = replies.next().await;
    assert_eq!(reply.text(), question.to_uppercase());
    assert_eq!(reply.properties.correlation_id(), &Some(question.into()));
}

#[tokio::test]
async fn a_reply_finds_its_way_to_an_exclusive_queue_on_another_node() {
    let (_vhost, caller, server) = setup().await;
    server.queue("shout").await;
    let queue = caller.try_queue("", EXCLUSIVE, table! {}).await.unwrap();
    let mut replies = caller.consume(queue.name().as_str()).await;

    caller.publish("", "shout", request("hello", queue.name().as_str())).await;
    serve(&server, 1).await;

    assert_answered(&mut replies, "hello").await;
}

#[tokio::test]
async fn direct_replies_reach_each_caller_on_its_own_node() {
    let (vhost, _, server) = setup().await;
    server.queue("shout").await;
    let no_ack = BasicConsumeOptions { no_ack: true, ..Default::default() };
    let mut callers = Vec::new();
    for (node, question) in ["near", "here", "far"].into_iter().enumerate() {
        let caller = vhost.client(node).await;
        let replies = caller.try_consume(DIRECT_REPLY_TO, no_ack, table! {}).await.unwrap();
        caller.publish("", "shout", request(question, DIRECT_REPLY_TO)).await;
        callers.push((caller, replies, question));
    }

    serve(&server, 3).await;

    for (_, replies, question) in &mut callers {
        assert_answered(replies, question).await;
    }
}

#[tokio::test]
async fn direct_reply_to_needs_a_no_ack_consumer_first() {
    let (_vhost, first, second) = setup().await;
    assert_refused(
        first.try_publish("", "shout", request("hello", DIRECT_REPLY_TO)).await,
        406,
        "reply consumer",
    );
    assert_refused(
        second.try_consume(DIRECT_REPLY_TO, Default::default(), table! {}).await,
        406,
        "reply consumer",
    );
}
