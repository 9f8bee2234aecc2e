//! Threads that block, and threads without a runtime.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake};
use std::thread::{self, Thread};

use ottla::{ErrorKind, Guarantee, Record};
use tokio::runtime::Builder;
use tokio::task::spawn_blocking;

use crate::support::*;

/// An executor that knows nothing of tokio.
fn block_on<T>(work: impl IntoFuture<Output = T>) -> T {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let mut work = pin!(work.into_future());
    let waker = Arc::new(Unpark(thread::current())).into();
    loop {
        match work.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(outcome) => return outcome,
            Poll::Pending => thread::park(),
        }
    }
}

async fn on_plain_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let thread = thread::spawn(work);
    wait_for("the thread", spawn_blocking(|| thread.join())).await.unwrap().expect("no panic")
}

#[tokio::test]
async fn a_handler_that_blocks_the_only_thread_keeps_its_partition() -> TestResult {
    let kafka = Kafka::start().await?;
    let test_group = group_with_records(&kafka, GroupMode::Range).await?;
    let output = kafka.topic(1).await?;
    let (calls, losses) = (Recorder::new(), LostPartitions::new());
    let builder = kafka.builder();
    let topic = test_group.topic.clone();
    let log = calls.clone();
    let listener = losses.clone();
    let target = output.clone();
    let work = async move {
        let client = builder.await?;
        let settings = || {
            let member = GroupMode::Range.apply(client.consumer(unique("group")).subscribe([&topic]));
            member.until_end().listener(listener.clone())
        };
        let block = move |message: &ottla::Message| {
            log.push(message.offset());
            if message.offset() == 1 {
                thread::sleep(SESSION_TIMEOUT + seconds(2));
            }
        };
        let first = block.clone();
        let handler = async move |message| {
            first(&message);
            Ok(())
        };
        settings().await?.run(handler).await?;
        let copier = settings().guarantee(Guarantee::exactly_once_kafka(unique("copier"))).await?;
        let handler = async move |message, mut out: ottla::Output| {
            block(&message);
            out.push(message.to_record(target));
            Ok(out)
        };
        copier.run(handler).await
    };
    on_plain_thread(|| Builder::new_current_thread().enable_all().build().unwrap().block_on(work)).await?;

    assert_eq!((calls.entries(), losses.entries()), (Vec::from_iter((0..20).chain(0..20)), vec![]));
    assert_eq!(committed_numbers(&kafka, &output, 20).await, Vec::from_iter(0..20));
    Ok(())
}

#[tokio::test]
async fn every_role_works_on_a_thread_without_a_runtime() -> TestResult {
    let kafka = Kafka::start().await?;
    let client = kafka.client.clone();
    let topic = kafka.topic(1).await?;
    let producer = client.producer().buffer_bytes(64 << 10).await?;
    let mut transactional = client.producer().transactional(unique("sender")).await?;
    let mut consumer = client.consumer(unique("group")).subscribe([&topic]).await?;
    let work = async move {
        for _ in 0..1000 {
            producer.send(Record::new(&topic).with_value(&[0; 1000])).await?;
        }
        producer.close().await?;
        let transaction = transactional.begin().await?;
        transaction.send(Record::new(&topic)).await?;
        transaction.commit().await?;
        drop(transactional.begin().await?);
        transactional.close().await?;

        assert_eq!(client.admin().describe_topic(&topic).await?.partitions.len(), 1);
        for _ in 0..1001 {
            consumer.recv().await?.expect("a message").ack();
        }
        let control = consumer.control();
        control.commit().await?;
        assert!(control.committed((&topic, 0)).await? > Some(1000));
        assert!(control.lag((&topic, 0)).await? <= 1);
        consumer.close().await
    };
    Ok(on_plain_thread(|| block_on(work)).await?)
}

#[test]
fn a_client_that_is_built_without_a_runtime_says_so() {
    assert_fails(
        block_on(ottla::Client::builder("127.0.0.1:1")),
        ErrorKind::InvalidInput,
        &["tokio runtime"],
    );
}
