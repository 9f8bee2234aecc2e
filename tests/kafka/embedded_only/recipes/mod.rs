//! Runs the code of `docs/recipes.md`. Each file here starts with one recipe, and ends with its test.

mod circuit_breaker;
mod kubernetes;
mod long_retries;
mod replay;
mod table_join;

#[test]
fn the_manual_has_the_code_that_is_tested() {
    let sources = [
        include_str!("kubernetes.rs"),
        include_str!("circuit_breaker.rs"),
        include_str!("long_retries.rs"),
        include_str!("replay.rs"),
        include_str!("table_join.rs"),
    ];
    let tested = sources.map(|source| source.split_once("\nmod tests {").unwrap().0);
    let blocks = include_str!("../../../../docs/recipes.md").split("```rust\n").skip(1);
    // The mirror also runs on real Kafka, so `behaviour::mirror` checks it.
    let blocks = blocks.map(|block| block.split_once("```").unwrap().0);
    let documented = Vec::from_iter(blocks.filter(|block| !block.contains("async fn mirror")));
    assert_eq!(documented, tested);
}
