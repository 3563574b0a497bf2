"""The Provider for Amazon EC2. Only `api` imports boto3, which is an optional dependency."""
