//! Typed topics while a codec is slow, fails or hangs, under paused time.

use std::time::Duration;

use ottla::codec::Utf8;
use ottla::{ConsumerBuilder, Decoded, ErrorKind, Event, Guarantee, OnFailure, StartAt, Topic};
use tokio::time::{Instant, sleep, timeout};

use crate::support::*;

const OUTAGE_TIME: Duration = Duration::from_secs(15);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(6);
const FORMS: [&str; 9] = [
    "one",
    "batches",
    "per key",
    "by value",
    "at most once",
    "at most once in batches",
    "at most once per key",
    "transactions per key",
    "store",
];

/// The numbers up to 10 on one partition, of which those from 4 on meet the outage.
struct Scene {
    kafka: Kafka,
    codec: Numbers,
    topic: Topic<Utf8, Numbers>,
    dead_letters: String,
    handled: Recorder<u32>,
    store: MemoryStore,
}

impl Scene {
    async fn new(outage: Outage) -> TestResult<Self> {
        let (kafka, codec) = (Kafka::in_memory(1).await?, Numbers::default());
        let (topic, dead_letters) = (codec.topic(&kafka.topic(1).await?), kafka.topic(1).await?);
        fill_keyed(&kafka.client, topic.name(), 1, 3, 0..10).await?;
        codec.start_outage(outage, 4);
        Ok(Self {
            kafka,
            codec,
            topic,
            dead_letters,
            handled: Recorder::new(),
            store: MemoryStore::default(),
        })
    }

    fn builder(&self) -> ConsumerBuilder<Guarantee, Decoded<String, u32>> {
        self.kafka.client.consumer("group").topic(&self.topic).max_poll_interval(MAX_POLL_INTERVAL)
    }

    /// A run that gives a message up at its first failure.
    async fn run(&self, form: &str) -> TestResult<BackgroundRun> {
        fn start<G, U>(run: ottla::Run<G, U>, dead_letters: &str) -> BackgroundRun {
            BackgroundRun::start(run.timeout(seconds(1)).on_failure(OnFailure::dead_letter(dead_letters)))
        }
        let (dead, log, batch_log) = (&self.dead_letters, self.handled.clone(), self.handled.clone());
        let one = async move |message: Decoded<String, u32>| {
            assert_eq!(message.attempt(), 1);
            log.push(message.into_value().unwrap());
            Ok(())
        };
        let many = async move |batch: Vec<Decoded<String, u32>>| {
            batch.into_iter().for_each(|message| batch_log.push(message.into_value().unwrap()));
            Ok(())
        };
        let is_at_most_once = form.starts_with("at most once");
        let builder = self.builder().guarantee(if is_at_most_once {
            Guarantee::AtMostOnce
        } else {
            Guarantee::AtLeastOnce
        });
        Ok(match form {
            "one" | "at most once" => start(builder.await?.run(one), dead),
            "batches" | "at most once in batches" => {
                start(builder.await?.run_batches(many).max_messages(3), dead)
            }
            "per key" | "at most once per key" => start(builder.await?.run(one).per_key(4), dead),
            "by value" => {
                start(builder.await?.run(one).per_key_by(4, |message| Some(message.value()? % 2)), dead)
            }
            "transactions per key" => {
                let consumer = builder.guarantee(Guarantee::exactly_once_kafka(unique("id"))).await?;
                start(
                    consumer.run(async move |message, out| one(message).await.map(|()| out)).per_key(4),
                    dead,
                )
            }
            _ => {
                let consumer = builder.guarantee(Guarantee::exactly_once_store(self.store.clone())).await?;
                start(consumer.run(async move |message, tx| one(message).await.map(|()| tx)), dead)
            }
        })
    }

    /// Asserts that each number is handled once, and that there is no dead letter.
    async fn finish(&self, running: BackgroundRun, case: &str) -> TestResult {
        eventually(case, async || self.handled.len() >= 10 || running.has_ended()).await;
        running.stop().await?;
        assert_eq!(sorted(self.handled.entries()), Vec::from_iter(0..10), "{case}");
        assert_eq!(read_to_end(&self.kafka.client, &self.dead_letters).await?.len(), 0, "{case}");
        Ok(())
    }

    #[track_caller]
    fn assert_reported_once(&self, case: &str) {
        let events = self.kafka.events.entries();
        let others =
            Vec::from_iter(events.iter().filter(|event| !matches!(event, Event::MessageStuck { .. })));
        assert!(
            matches!(others[..], [Event::DecodeStalled { error, .. }] if error.is_transient() && error.offset() >= Some(4)),
            "{case}: {events:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_waits_out_an_outage_of_its_decoder_and_gives_up_no_message() -> TestResult {
    for (form, outage) in FORMS.into_iter().flat_map(|form| [(form, Outage::Fails), (form, Outage::Hangs)]) {
        let (scene, case) = (Scene::new(outage).await?, format!("{form}, {outage:?}"));
        let running = scene.run(form).await?;
        sleep(OUTAGE_TIME).await;
        let before = if form.ends_with("batches") { 0..3 } else { 0..4 };
        assert_eq!(sorted(scene.handled.entries()), Vec::from_iter(before), "{case}");
        assert!(scene.codec.calls() < 60, "{case}: it does not back off");
        scene.codec.end_outage();
        scene.finish(running, &case).await?;
        scene.assert_reported_once(&case);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_decoder_that_hangs_is_reported_after_five_seconds() -> TestResult {
    let scene = Scene::new(Outage::Hangs).await?;
    let consumer = scene.builder().max_poll_interval(seconds(300)).await?;
    let running = BackgroundRun::start(consumer.run(async |_| Ok(())));
    sleep(seconds(4)).await;
    assert_eq!(scene.kafka.events.len(), 0);
    sleep(seconds(3)).await;
    scene.assert_reported_once("a hang");
    Ok(running.stop().await?)
}

#[tokio::test(start_paused = true)]
async fn a_stop_during_an_outage_is_quick_and_loses_nothing() -> TestResult {
    for (form, outage) in FORMS.into_iter().flat_map(|form| [(form, Outage::Fails), (form, Outage::Hangs)]) {
        let (scene, case) = (Scene::new(outage).await?, format!("{form}, {outage:?}"));
        let running = scene.run(form).await?;
        sleep(seconds(2)).await;
        let asked = Instant::now();
        running.stop().await?;
        assert!(asked.elapsed() < seconds(2), "{case}: {:?}", asked.elapsed());
        scene.codec.end_outage();
        scene.finish(scene.run(form).await?, &case).await?;
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_revocation_does_not_wait_for_a_decoder() -> TestResult {
    for form in ["one", "per key", "by value", "recv"] {
        let scene = Scene::new(Outage::Hangs).await?;
        let mut consumer = scene.builder().await?;
        let (control, log) = (consumer.control(), scene.handled.clone());
        let task = tokio::spawn(async move {
            let handle = async move |message: Decoded<String, u32>| {
                log.push(message.into_value().unwrap());
                Ok(())
            };
            match form {
                "one" => consumer.run(handle).await,
                "per key" => consumer.run(handle).per_key(4).await,
                "by value" => consumer.run(handle).per_key_by(4, |message| message.value().copied()).await,
                _ => loop {
                    consumer.recv().await?.expect("there is no end").ack();
                },
            }
        });
        sleep(seconds(2)).await;
        timeout(seconds(2), control.unsubscribe()).await??;
        assert_eq!(commits_of(&scene.kafka, "group", scene.topic.name(), 1).await?, [Some(4)], "{form}");
        assert!(!task.is_finished() && scene.kafka.events.len() == 0, "{form}: {:?}", scene.kafka.events);
        task.abort();
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn recv_waits_out_an_outage_with_its_position_before_the_message() -> TestResult {
    for (outage, is_split) in [(Outage::Fails, false), (Outage::Hangs, false), (Outage::Hangs, true)] {
        let scene = Scene::new(outage).await?;
        let mut consumer = scene.builder().until_end().await?;
        let (control, log) = (consumer.control(), scene.handled.clone());
        let task = tokio::spawn(async move {
            let handle = |batch: ottla::DecodedBatch<String, u32>| {
                batch.iter().for_each(|message| log.push(*message.value().unwrap().unwrap()));
                batch.ack();
            };
            if !is_split {
                while let Some(batch) = consumer.recv_batch(100).await? {
                    handle(batch);
                }
                return consumer.close().await;
            }
            let mut streams = consumer.split();
            let mut stream = streams.next().await?.expect("a stream");
            while let Some(batch) = stream.recv_batch(100).await? {
                handle(batch);
            }
            streams.close().await
        });
        sleep(OUTAGE_TIME).await;
        assert_eq!((scene.handled.len(), control.position((&scene.topic, 0)).await?), (4, 4));
        scene.codec.end_outage();
        wait_for("the end", task).await??;
        assert_eq!(scene.handled.entries(), Vec::from_iter(0..10));
        scene.assert_reported_once(&format!("{outage:?}"));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_seek_gets_past_a_decoder_that_hangs() -> TestResult {
    let scene = Scene::new(Outage::Hangs).await?;
    let mut consumer = scene.builder().start_at(StartAt::Offset(4)).await?;
    let control = consumer.control();
    let seek = async {
        sleep(seconds(2)).await;
        control.seek((&scene.topic, 0), StartAt::Offset(1))
    };
    let (message, sought) = tokio::join!(timeout(seconds(4), consumer.recv()), seek);
    sought?;
    assert_eq!(message??.ok_or("the end")?.value()?, Some(&1));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_recv_loses_neither_a_message_nor_its_decoders_progress() -> TestResult {
    let (kafka, codec) = (Kafka::in_memory(1).await?, Numbers::slow(millis(50)));
    let topic = codec.topic(&kafka.topic(3).await?);
    fill(&kafka.client, topic.name(), 3, 0..60).await?;
    for guarantee in [Guarantee::AtLeastOnce, Guarantee::AtMostOnce] {
        let builder = kafka.client.consumer(unique("group")).topic(&topic).guarantee(guarantee);
        let (mut consumer, mut numbers, calls_before) =
            (builder.until_end().await?, Vec::new(), codec.calls());
        let read = async {
            loop {
                let Ok(next) = timeout(millis(7), consumer.recv()).await else { continue };
                let Some(message) = next? else { return TestResult::Ok(()) };
                numbers.extend(message.value()?);
                message.ack();
            }
        };
        wait_for("the end", read).await?;
        assert_ordered_modulo(&numbers, 3);
        assert_eq!((sorted(numbers), codec.calls() - calls_before), (Vec::from_iter(0..60), 60));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn per_key_by_keeps_the_order_of_a_key_in_the_decoded_value() -> TestResult {
    let kafka = Kafka::in_memory(1).await?;
    let topic = Numbers::slow(millis(1)).topic(&kafka.topic(1).await?);
    fill(&kafka.client, topic.name(), 1, 0..600).await?;
    let (handled, counter) = (Recorder::new(), ConcurrencyCounter::default());
    let consumer = kafka.client.consumer("group").topic(&topic).until_end().await?;
    let (log, running) = (handled.clone(), counter.clone());
    let run = consumer.run(async move |message| {
        let (_running, number) = (running.enter(), message.into_value().ok_or("no value")?);
        sleep(millis(u64::from(10 + number * 7 % 40))).await;
        log.push(number);
        Ok(())
    });
    wait_for("the run", run.per_key_by(16, |message| Some(message.value()? % 5))).await?;
    assert_ordered_modulo(&handled.entries(), 5);
    assert_eq!((handled.len(), counter.peak()), (600, 5));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_an_encoder_fails_a_send_but_never_a_transforms_message() -> TestResult {
    let scene = Scene::new(Outage::Hangs).await?;
    let (kafka, output) = (&scene.kafka, scene.codec.topic(&scene.kafka.topic(1).await?));
    let producer = kafka.client.producer().max_block(seconds(3)).await?;
    assert!(
        assert_fails(producer.send(output.record("k", &4)).await, ErrorKind::Encode, &["3s"]).is_transient()
    );

    scene.codec.start_outage(Outage::Fails, 4);
    let builder = kafka.client.consumer("group").subscribe([&scene.topic]).until_end();
    let doubles = output.clone();
    let run =
        builder.guarantee(Guarantee::exactly_once_kafka("id")).await?.run(async move |message, mut out| {
            out.push(doubles.record(None, &number_of(message.value())).encode().await?);
            Ok(out)
        });
    let running = BackgroundRun::start(run.on_failure(OnFailure::Skip));
    sleep(OUTAGE_TIME).await;
    scene.codec.end_outage();
    assert_eq!(committed_numbers(kafka, output.name(), 10).await, Vec::from_iter(0..10));
    Ok(running.stop().await?)
}
