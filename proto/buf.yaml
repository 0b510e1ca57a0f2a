version: v2
lint:
  use: [STANDARD]
  # An RPC returns the thing itself where a wrapper would add nothing, and those that take the same share it.
  except: [RPC_REQUEST_RESPONSE_UNIQUE, RPC_REQUEST_STANDARD_NAME, RPC_RESPONSE_STANDARD_NAME]
breaking:
  use: [WIRE]
