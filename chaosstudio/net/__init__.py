"""Every outbound call but the proxy's, the policy that guards them all, and secrets."""
