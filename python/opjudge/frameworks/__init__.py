"""An adapter for each framework: its operators, what it declines, and what it declares."""
