-- Times are microseconds since 1970, and flags are 0 or 1. `node` is a `nodes.id`.

CREATE TABLE store (id UUID, version BIGINT NOT NULL);
INSERT INTO store (version) VALUES (0);

CREATE TABLE nodes (
    id SERIAL_KEY,
    site_id TEXT NOT NULL,
    node_id TEXT NOT NULL,
    public_key BYTEA,
    heartbeat TEXT, -- The last that said `online`.
    state TEXT NOT NULL DEFAULT '{}',
    wake_at BIGINT, -- When something next falls due.
    silent BIGINT NOT NULL DEFAULT 0,
    UNIQUE (site_id, node_id)
);
CREATE INDEX nodes_by_wake ON nodes (wake_at);

-- Every link of every node's chain, as it was signed.
CREATE TABLE records (
    event_id UUID UNIQUE, -- Null for a repeat under a new number, and for another site's packet.
    node BIGINT NOT NULL,
    seal BIGINT NOT NULL,
    hash BYTEA NOT NULL,
    received_at BIGINT NOT NULL,
    label TEXT NOT NULL,
    packet TEXT NOT NULL,
    observed_at BIGINT NOT NULL,
    incident UUID NOT NULL,
    state TEXT NOT NULL,
    risk TEXT NOT NULL,
    subject TEXT,
    position TEXT,
    test BIGINT NOT NULL,
    run BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    prev BYTEA NOT NULL,
    boot UUID,
    uptime_ms BIGINT
);
CREATE INDEX records_by_seq ON records (node, seq);

-- A signature and the hashes that it covers.
CREATE TABLE seals (
    node BIGINT NOT NULL,
    seal BIGINT NOT NULL,
    signature BYTEA NOT NULL,
    hashes BYTEA NOT NULL,
    PRIMARY KEY (node, seal)
);

-- Keys that were replaced, each with the last seal that it made.
CREATE TABLE old_keys (
    node BIGINT NOT NULL,
    last_seal BIGINT NOT NULL,
    public_key BYTEA NOT NULL,
    PRIMARY KEY (node, last_seal)
);

CREATE TABLE boots (
    node BIGINT NOT NULL,
    boot UUID NOT NULL,
    started_at BIGINT NOT NULL,
    estimated BIGINT NOT NULL, -- From when a heartbeat arrived, not from the node's clock.
    PRIMARY KEY (node, boot)
);

-- Each packet once. `true_time` is `observed_at`, corrected if the node's clock was not set.
CREATE VIEW packets AS
SELECT nodes.site_id, nodes.node_id, records.*, boots.started_at AS booted_at,
    CASE WHEN boots.started_at IS NOT NULL AND uptime_ms BETWEEN 0 AND 1000000000000
        THEN boots.started_at + uptime_ms * 1000 ELSE observed_at END AS true_time
FROM records
JOIN nodes ON nodes.id = records.node
LEFT JOIN boots ON boots.node = records.node AND boots.boot = records.boot
WHERE event_id IS NOT NULL;

CREATE TABLE losses (node BIGINT PRIMARY KEY, declared TEXT NOT NULL);

CREATE TABLE telemetry (
    trace_id UUID NOT NULL,
    node BIGINT NOT NULL,
    hash BYTEA NOT NULL,
    channel TEXT NOT NULL,
    body TEXT NOT NULL,
    received_at BIGINT NOT NULL,
    PRIMARY KEY (trace_id, node, hash)
);

-- Evidence whose hash has been checked.
CREATE TABLE blobs (
    site_id TEXT NOT NULL,
    sha256 BYTEA NOT NULL,
    size BIGINT NOT NULL,
    note TEXT NOT NULL,
    stored BIGINT NOT NULL DEFAULT 0, -- Whether the object store has it.
    PRIMARY KEY (site_id, sha256)
);

-- Evidence on its way to the object store.
CREATE TABLE uploads (
    id SERIAL_KEY,
    node BIGINT NOT NULL,
    sha256 BYTEA NOT NULL,
    total BIGINT NOT NULL,
    have TEXT NOT NULL DEFAULT '[]', -- Ranges of bytes.
    charge BIGINT NOT NULL DEFAULT 0, -- Bytes counted against the limits.
    touched_at BIGINT NOT NULL,
    due_at BIGINT, -- When to write it, once it is whole.
    UNIQUE (node, sha256)
);
CREATE INDEX uploads_by_due ON uploads (due_at) WHERE due_at IS NOT NULL;

CREATE TABLE chunks (
    upload BIGINT NOT NULL REFERENCES uploads ON DELETE CASCADE,
    start BIGINT NOT NULL,
    data BYTEA NOT NULL
);
CREATE INDEX chunks_by_upload ON chunks (upload);

-- Evidence that someone asked for.
CREATE TABLE wants (
    node BIGINT NOT NULL,
    sha256 BYTEA NOT NULL,
    unavailable BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (node, sha256)
);

CREATE TABLE incidents (
    node BIGINT NOT NULL,
    incident UUID NOT NULL,
    site_id TEXT NOT NULL,
    subject TEXT NOT NULL, -- The label, where a packet names no subject.
    first_at BIGINT NOT NULL,
    last_at BIGINT NOT NULL,
    severity BIGINT NOT NULL, -- The highest risk, from 0.
    label TEXT NOT NULL, -- The label and confidence at that risk.
    confidence TEXT NOT NULL,
    site_incident UUID,
    PRIMARY KEY (node, incident)
);
CREATE INDEX incidents_by_subject ON incidents (site_id, subject, last_at);
CREATE INDEX incidents_by_site_incident ON incidents (site_incident) WHERE site_incident IS NOT NULL;

CREATE TABLE site_incidents (
    id UUID PRIMARY KEY,
    site_id TEXT NOT NULL,
    first_at BIGINT NOT NULL,
    body TEXT NOT NULL
);

CREATE TABLE advisories (
    event_id UUID PRIMARY KEY,
    node BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    author TEXT NOT NULL,
    text TEXT NOT NULL,
    awaits BYTEA, -- The evidence that it waits for.
    due_at BIGINT -- When it waits no longer. Null once it is settled.
);
CREATE INDEX advisories_by_due ON advisories (node, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX advisories_by_evidence ON advisories (node, awaits) WHERE awaits IS NOT NULL;

-- Each node's live-wire numbering, and the deliveries that it has not confirmed.
CREATE TABLE streams (node BIGINT PRIMARY KEY, publisher TEXT NOT NULL);
CREATE TABLE deliveries (
    node BIGINT NOT NULL,
    position BIGINT NOT NULL,
    kind BIGINT NOT NULL,
    payload BYTEA NOT NULL,
    PRIMARY KEY (node, position)
);

CREATE TABLE policies (node BIGINT PRIMARY KEY, revision BIGINT NOT NULL, signed BYTEA NOT NULL);

CREATE TABLE alerts (
    id SERIAL_KEY,
    node BIGINT NOT NULL,
    kind TEXT NOT NULL,
    occasion TEXT NOT NULL, -- Keeps one cause from raising two alerts.
    raised_at BIGINT NOT NULL,
    text TEXT NOT NULL,
    UNIQUE (node, kind, occasion)
);

-- Messages that await a key, or that failed a check.
CREATE TABLE set_aside (
    id SERIAL_KEY,
    site_id TEXT NOT NULL,
    node_id TEXT NOT NULL,
    held BIGINT NOT NULL, -- Whether it is tried again once its node has a key.
    reason TEXT NOT NULL,
    received_at BIGINT NOT NULL,
    charge BIGINT NOT NULL,
    channel TEXT NOT NULL,
    properties TEXT NOT NULL,
    payload BYTEA NOT NULL
);
CREATE INDEX set_aside_by_node ON set_aside (held, site_id, node_id);

-- Packets that are committed and may not have been printed.
CREATE TABLE unprinted (id SERIAL_KEY, due_at BIGINT NOT NULL, event_ids BYTEA NOT NULL);

CREATE TABLE webhooks (
    id SERIAL_KEY,
    created_at BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    attempts BIGINT NOT NULL DEFAULT 0,
    body TEXT NOT NULL
);
CREATE INDEX webhooks_by_due ON webhooks (due_at);
