"""What a pipe stores: its log, its inbox, its cursors and its failures."""
