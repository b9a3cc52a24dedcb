@ check stored
-- No file that was merged may be staged again.
@ sync-with-letters
@ check merged
-- These bring late changes, which must lose to the stored rows and deletes, and a sound copy of the dead letter's file,
-- which is merged as a new file.
@ deliver fourth
@ millrace dlq discard --all
@ sync
@ check continued
