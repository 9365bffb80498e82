"""One short module for each rule. It asks the models and yields matches; its page supplies the words."""
