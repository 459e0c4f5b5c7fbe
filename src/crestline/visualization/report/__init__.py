"""The HTML report and the notebook widget, which share the JavaScript in web/."""
