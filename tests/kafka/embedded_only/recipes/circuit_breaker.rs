use std::time::Duration;

use ottla::Control;

async fn circuit_breaker(control: Control, is_service_up: impl AsyncFn() -> bool) {
    while control.health().is_live {
        match (is_service_up().await, control.is_all_paused()) {
            (false, false) => control.pause_all(),
            (true, true) => control.resume_all(),
            _ => {}
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

mod tests {
    use ottla::{Failure, OnFailure};
    use tokio::time::{Instant, sleep};

    use super::*;
    use crate::support::*;

    #[tokio::test(start_paused = true)]
    async fn an_outage_gets_no_calls_after_its_first_second_and_loses_no_message() -> TestResult {
        let kafka = Kafka::in_memory(2).await?;
        let (topic, dead) = (kafka.topic(4).await?, kafka.topic(1).await?);
        fill_keyed(&kafka.client, &topic, 4, 100, 0..2000).await?;
        let consumer = kafka.client.consumer("g").subscribe([&topic]).until_end().await?;
        let down_at = Instant::now() + seconds(10);
        let is_up = move || !(down_at..down_at + seconds(600)).contains(&Instant::now());
        let breaker = circuit_breaker(consumer.control(), async || is_up());

        let (handled, failed_at) = (Recorder::new(), Recorder::new());
        let logs = (handled.clone(), failed_at.clone());
        let run = consumer.run(async move |message| {
            sleep(millis(100)).await;
            if !is_up() {
                logs.1.push(Instant::now());
                return Err(Failure::transient("the service is down"));
            }
            logs.0.push(number_of(message.value()));
            Ok(())
        });
        tokio::join!(run.per_key(8).on_failure(OnFailure::dead_letter(&dead)).into_future(), breaker).0?;

        let mut handled = handled.entries();
        handled.sort_unstable();
        assert_eq!(handled, Vec::from_iter(0..2000));
        assert!(failed_at.entries().last().is_some_and(|last| *last <= down_at + millis(1200)));
        assert_eq!(numbers_in(&kafka, &dead).await?, [0; 0]);
        Ok(())
    }
}
