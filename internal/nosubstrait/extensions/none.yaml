# substrait-go needs one extension, even if that defines nothing.
urn: extension:millrace:none
