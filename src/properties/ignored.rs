//! Names that other clients know, and that change neither safety nor placement here.

/// ottla hands over bytes.
const SERIALIZERS: &str = "
    key.serializer value.serializer key.deserializer value.deserializer serializer.class key.serializer.class
    serializer.encoding key.serializer.encoding value.serializer.encoding deserializer.encoding
    key.deserializer.encoding value.deserializer.encoding schema.registry.url basic.auth.credentials.source
    basic.auth.user.info specific.avro.reader auto.register.schemas use.latest.version
    key.subject.name.strategy value.subject.name.strategy json.fail.invalid.schema
    bearer.auth.cache.expiry.buffer.seconds bearer.auth.client.id bearer.auth.client.secret
    bearer.auth.credentials.source bearer.auth.custom.provider.class bearer.auth.identity.pool.id
    bearer.auth.issuer.endpoint.url bearer.auth.logical.cluster bearer.auth.scope bearer.auth.scope.claim.name
    bearer.auth.sub.claim.name bearer.auth.token";

/// Only what is acked is ever committed, whatever these say.
const COMMITS: &str = "
    enable.auto.commit auto.commit.enable enable.auto.offset.store offset.store.path
    offset.store.sync.interval.ms";

/// ottla retries until a deadline, keeps order, checks every checksum, and sizes its own requests.
const TUNING: &str = "
    allow.auto.create.topics api.version.fallback.ms api.version.request api.version.request.timeout.ms
    auto.include.jmx.reporter batch.num.messages block.on.buffer.full bootstrap.resolve.timeout.ms
    broker.address.family broker.address.ttl broker.version.fallback buffer.memory.allocation.strategy
    builtin.features check.crcs client.dns.lookup compression.gzip.level compression.level
    compression.lz4.level compression.zstd.level consume.callback.max.messages
    coordinator.query.interval.ms default.api.timeout.ms delivery.report.only.error enable.partition.eof
    enable.random.seed exclude.internal.topics fetch.error.backoff.ms fetch.max.bytes fetch.max.wait.ms
    fetch.message.max.bytes fetch.min.bytes fetch.queue.backoff.ms fetch.wait.max.ms
    internal.termination.signal internal.throw.on.fetch.stable.offset.unsupported max.block.ms max.in.flight
    max.in.flight.requests.per.connection max.partition.fetch.bytes max.poll.records message.copy.max.bytes
    message.send.max.retries metadata.cluster.check.enable metadata.fetch.timeout.ms metadata.max.idle.ms
    metadata.recovery.rebootstrap.trigger.ms metadata.recovery.strategy
    partitioner.adaptive.partitioning.enable partitioner.availability.timeout.ms produce.offset.report
    queue.buffering.backpressure.threshold queue.buffering.max.messages queued.min.messages
    receive.buffer.bytes receive.message.max.bytes reconnect.backoff.jitter.ms reconnect.backoff.max.ms
    reconnect.backoff.ms retries retry.backoff.max.ms retry.backoff.ms send.buffer.bytes
    share.acknowledgement.mode share.acquire.mode socket.blocking.max.ms
    socket.connection.setup.timeout.max.ms socket.keepalive.enable socket.max.fails socket.nagle.disable
    socket.receive.buffer.bytes socket.send.buffer.bytes socket.timeout.ms sticky.partitioning.linger.ms
    timeout.ms topic.metadata.propagation.max.ms topic.metadata.refresh.fast.cnt
    topic.metadata.refresh.fast.interval.ms topic.metadata.refresh.sparse";

/// Most of these serve only a mechanism or a plug-in, which is refused where it is named.
const SECURITY: &str = "
    enable.sasl.oauthbearer.unsecure.jwt https.ca.location https.ca.pem sasl.client.callback.handler.class
    sasl.kerberos.keytab sasl.kerberos.kinit.cmd sasl.kerberos.min.time.before.relogin
    sasl.kerberos.principal sasl.kerberos.service.name sasl.kerberos.ticket.renew.jitter
    sasl.kerberos.ticket.renew.window.factor sasl.login.callback.handler.class sasl.login.class
    sasl.login.connect.timeout.ms sasl.login.read.timeout.ms sasl.login.refresh.buffer.seconds
    sasl.login.refresh.min.period.seconds sasl.login.refresh.window.factor sasl.login.refresh.window.jitter
    sasl.login.retry.backoff.max.ms sasl.login.retry.backoff.ms
    sasl.oauthbearer.allow.unverified.audience sasl.oauthbearer.allow.unverified.issuer
    sasl.oauthbearer.assertion.algorithm sasl.oauthbearer.assertion.claim.aud
    sasl.oauthbearer.assertion.claim.exp.seconds sasl.oauthbearer.assertion.claim.iss
    sasl.oauthbearer.assertion.claim.jti.include sasl.oauthbearer.assertion.claim.nbf.seconds
    sasl.oauthbearer.assertion.claim.sub sasl.oauthbearer.assertion.file
    sasl.oauthbearer.assertion.jwt.template.file sasl.oauthbearer.assertion.private.key.file
    sasl.oauthbearer.assertion.private.key.passphrase sasl.oauthbearer.assertion.private.key.pem
    sasl.oauthbearer.assertion.template.file sasl.oauthbearer.client.credentials.client.id
    sasl.oauthbearer.client.credentials.client.secret sasl.oauthbearer.client.id
    sasl.oauthbearer.client.secret sasl.oauthbearer.clock.skew.seconds sasl.oauthbearer.config
    sasl.oauthbearer.expected.audience sasl.oauthbearer.expected.issuer sasl.oauthbearer.extensions
    sasl.oauthbearer.grant.type sasl.oauthbearer.header.urlencode sasl.oauthbearer.jwks.endpoint.refresh.ms
    sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms sasl.oauthbearer.jwks.endpoint.retry.backoff.ms
    sasl.oauthbearer.jwks.endpoint.url sasl.oauthbearer.jwt.retriever.class
    sasl.oauthbearer.jwt.validator.class sasl.oauthbearer.metadata.authentication.type
    sasl.oauthbearer.method sasl.oauthbearer.scope sasl.oauthbearer.scope.claim.name
    sasl.oauthbearer.sub.claim.name sasl.oauthbearer.token.endpoint.url
    ssl.engine.id ssl.keymanager.algorithm ssl.protocol ssl.secure.random.implementation";

const MONITORING: &str = "
    debug enable.metrics.push enabled_events log.connection.close log.queue log.thread.name log_level
    metric.reporters metrics.num.samples metrics.recording.level metrics.sample.window.ms
    statistics.interval.ms";

/// Kafka 0.8's clients.
const ZOOKEEPER_ERA: &str = "
    compressed.topics consumer.id consumer.timeout.ms dual.commit.enabled num.consumer.fetchers
    offsets.channel.backoff.ms offsets.channel.socket.timeout.ms offsets.commit.max.retries producer.type
    queue.enqueue.timeout.ms queued.max.message.chunks rebalance.backoff.ms rebalance.max.retries
    refresh.leader.backoff.ms zookeeper.connect zookeeper.connection.timeout.ms zookeeper.session.timeout.ms
    zookeeper.sync.time.ms";

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    [SERIALIZERS, COMMITS, TUNING, SECURITY, MONITORING, ZOOKEEPER_ERA]
        .into_iter()
        .flat_map(str::split_ascii_whitespace)
}
