"""MessagePassing layers. `graphfsl.nn` exports them all."""
