-- A receiver with a row gets no deliveries, from any replica and for any sale, while it is disabled or until `retry_at_ms`.
CREATE TABLE IF NOT EXISTS webhook_status (
    receiver VARBINARY(255) NOT NULL PRIMARY KEY,
    -- Set by a 410 response, and cleared by a replay.
    disabled BOOLEAN NOT NULL,
    -- The end of the latest Retry-After, or 0.
    retry_at_ms BIGINT NOT NULL
) ENGINE = InnoDB;
