from rcrnn_jax.cli.main import main

main()
