version: v2
lint:
  use: [STANDARD]
  # An RPC returns the thing itself where a wrapper would add nothing.
  except: [RPC_REQUEST_RESPONSE_UNIQUE, RPC_RESPONSE_STANDARD_NAME]
breaking:
  use: [WIRE]
