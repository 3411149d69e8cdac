"""The last stage: which targets get an event, and in what form."""
