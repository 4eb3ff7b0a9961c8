"""What experts give to steer a compilation: passes, schedules, rules and operators."""
