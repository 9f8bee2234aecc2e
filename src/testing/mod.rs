//! A Kafka cluster inside the process.
