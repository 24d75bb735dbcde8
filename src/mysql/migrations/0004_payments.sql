-- Each statement changes only metadata, so its duration does not depend on the size of the table.

ALTER TABLE payments MODIFY COLUMN reason ENUM ('late', 'already_paid', 'wrong_amount', 'wrong_currency');

ALTER TABLE payments ADD COLUMN discount BIGINT UNSIGNED;

-- Set by a cancellation with `final`: no late payment is applied to the order.
ALTER TABLE orders ADD COLUMN final_cancellation BOOLEAN NOT NULL DEFAULT FALSE;
