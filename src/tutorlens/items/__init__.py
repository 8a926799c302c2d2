"""What is wrong with the content: broken items, and topics whose practice is wasted."""
