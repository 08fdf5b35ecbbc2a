# Only features that toolweave does not advertise. An entry that starts to pass fails the run.
server:
  # Logging
  - logging-set-level
  - tools-call-with-logging
  # Completions
  - completion-complete
  # Requests to the client: sampling and elicitation
  - tools-call-sampling
  - tools-call-elicitation
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums
  # Sessions
  - server-sse-multiple-streams:server-sse-multiple-streams-session
  # Resources
  - resources-list
  - resources-read-text
  - resources-read-binary
  - resources-templates-read
  - resources-subscribe
  - resources-unsubscribe
  # Prompts
  - prompts-list
  - prompts-get-simple
  - prompts-get-with-args
  - prompts-get-embedded-resource
  - prompts-get-with-image
